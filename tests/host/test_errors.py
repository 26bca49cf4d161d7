"""Errors are data: fields that each layer adds, one rendering, and one codec."""

import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rewardhost import ConfigError, Fatal, HandleClosed, LoadError, PluginBroken, PluginContract, SchemaMismatch
from rewardhost.host import wire
from rewardhost.host.errors import CallFailed
from rewardhost.pipeline import Pipeline, Step

rows = st.none() | st.integers(0, 2**40)
errors = st.one_of(
    *(st.builds(kind, st.text(), row=rows) for kind in (Fatal, ConfigError, LoadError, PluginBroken, HandleClosed)),
    st.builds(SchemaMismatch, column=st.text(), row=st.integers(0, 9), expected=st.text(), came=st.text()),
    st.builds(PluginContract, st.text(), st.text(), rows),
    st.builds(CallFailed, st.sampled_from(["raised", "timeout", "input"]), st.text()),
)


@given(errors)
def test_an_error_survives_the_wire_and_pickle(error):
    with pytest.raises(type(error)) as caught:
        wire.result_of(wire.copy({"error": wire.error_of(error)}))
    for copy in (caught.value, pickle.loads(pickle.dumps(error))):
        assert (type(copy), str(copy), copy.row, copy.column) == (type(error), str(error), error.row, error.column)


def score(x: int):
    if x == 1:
        raise ConfigError("row 7 holds {braces}")
    return "text" if x == 2 else x


@pytest.mark.parametrize("backend", ["python", "sidecar"])
@pytest.mark.parametrize(
    ("value", "kind", "column"), [(1, ConfigError, None), (2, PluginContract, None), ("3", SchemaMismatch, "x")]
)
def test_each_layer_adds_its_fields_and_the_message_says_each_once(backend, value, kind, column):
    with Pipeline([Step("mine", score, backend=backend, when="on")]) as pipeline, pytest.raises(kind) as caught:
        pipeline.score({"on": [0, 1, 0, 1], "x": [0, 0, 0, value]})
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.plugin, error.backend, error.step, error.column, error.row) == ("score", backend, "mine", column, 3)
    assert str(error).count("step 'mine'") == str(error).count("row 3") == 1
    renamed = error.render(["a", "b", "c", "line 12"])
    assert renamed == str(error).replace("row 3", "line 12")
