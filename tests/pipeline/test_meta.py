import pickle
import tomllib

import msgpack
import pytest
import tomli_w
from hypothesis import given
from hypothesis import strategies as st

from rewardhost import Distribution, Schema, StepMeta
from rewardhost.host.schema import KINDS
from rewardhost.pipeline import Pipeline

names = st.text(min_size=1, max_size=8)
types = st.builds(str.__add__, st.sampled_from(KINDS), st.sampled_from(["", "|None", "?"]))
schemas = st.none() | st.dictionaries(names, types, max_size=3).map(Schema)
places = st.sampled_from(["local", "any"]) | st.dictionaries(
    st.sampled_from(["worker", "tag"]), names, min_size=1, max_size=1
)


def test_defaults():
    assert dict(StepMeta("judge")) == {
        "name": "judge",
        "max_turns": 24,
        "journal": True,
        "input_schema": None,
        "output_schema": None,
        "distribution": Distribution.local(),
    }


@given(names, st.integers(1, 2**62), st.booleans(), schemas, schemas, places)
def test_round_trips(name, turns, journal, reads, adds, place):
    meta = StepMeta(name, max_turns=turns, journal=journal, input_schema=reads, output_schema=adds, distribution=place)
    assert StepMeta.model_validate_json(meta.model_dump_json()) == meta
    assert StepMeta.model_validate(msgpack.unpackb(msgpack.packb(meta.model_dump()))) == meta
    assert StepMeta.model_validate(tomllib.loads(tomli_w.dumps(meta.model_dump(exclude_none=True)))) == meta
    assert hash(pickle.loads(pickle.dumps(meta))) == hash(meta)


def test_copies_change_one_field_each():
    plain, schema = StepMeta("judge"), Schema(completion=str)
    meta = plain.with_max_turns(8).without_journal().with_input_schema(schema).with_output_schema(Schema())
    meta = meta.with_distribution(Distribution.remote(tag="gpu"))
    assert list(dict(meta).values()) == ["judge", 8, False, schema, Schema(), Distribution.remote(tag="gpu")]
    assert plain == StepMeta("judge")


@pytest.mark.parametrize(
    "change",
    [
        lambda meta: meta.with_max_turns(0),
        lambda meta: meta.with_max_turns("8"),
        lambda meta: meta.with_input_schema({"completion": "string"}),
        lambda meta: meta.with_output_schema({"completion": 5}),
        lambda meta: meta.with_distribution("remote"),
        lambda meta: setattr(meta, "journal", False),
    ],
)
def test_copies_are_validated_and_the_original_is_frozen(change):
    with pytest.raises(ValueError, match="validation error"):
        change(StepMeta("judge"))


def test_a_step_table_has_the_same_keys(write):
    meta = StepMeta("a", max_turns=3, journal=False, input_schema=Schema(completion=str), distribution="any")
    table = {**meta.model_dump(exclude_none=True), "plugin": "builtin:exact_match"}
    with Pipeline.from_config(write("run.toml", tomli_w.dumps({"step": [table]}))) as pipeline:
        assert pipeline.steps[0].meta == meta
