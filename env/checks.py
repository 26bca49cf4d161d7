"""Holds a rollout to its `StepMeta`."""

from typing import Any

from rewardhost.host.columns import select
from rewardhost.host.enforcement import check_inputs, check_outputs
from rewardhost.host.errors import ConfigError, SchemaMismatch, show
from rewardhost.host.meta import StepMeta
from rewardhost.host.schema import Schema

from .episodes import StepResult
from .messages import as_cells, is_text
from .scoring import Pipeline, is_pipeline
from .text_env import TextEnv


def check_rollout(env: TextEnv, meta: StepMeta, inputs: dict[str, list[Any]], run: str | None) -> None:
    if not isinstance(meta, StepMeta):
        raise ConfigError(f"meta should be a StepMeta, not {show(meta)}; give the episodes' columns as columns=...")
    who = f"step {meta.name!r}"
    if meta.distribution.kind == "remote":
        raise ConfigError(f"{who} is a rollout, which runs where its policy is; place the environment's plugin instead")
    for row, prompt in enumerate(inputs["prompt"]):
        if not is_text(prompt):
            raise SchemaMismatch(f"{who}: a prompt should be text or chat messages, but row {row} is {show(prompt)}")
    if schema := meta.input_schema:
        try:
            select(inputs, schema, everything=False)
        except SchemaMismatch as error:
            raise error.at(step=meta.name) from None
        for row, problem in check_inputs(meta.name, schema, inputs).items():
            raise SchemaMismatch(f"{who}: in row {row}, {problem}")

    for scorer in (env.scorer, env.final):
        if is_pipeline(scorer):
            _check_secrecy(scorer, meta, run)


def _check_secrecy(scorer: Pipeline, meta: StepMeta, run: str | None) -> None:
    """The rollout and the steps that score it see the same text, so neither may store what the other must not."""
    for step in scorer.steps:
        keeper, private, kept = (meta, step.meta, run) if meta.journal else (step.meta, meta, scorer.run)
        if kept is not None and keeper.journal and not private.journal:
            raise ConfigError(
                f"step {keeper.name!r} would journal the completions and rewards of step {private.name!r}, "
                f"which has journal = false; turn off the journal of {keeper.name!r} too"
            )


def check_turn(step: str, schema: Schema, actions: list[Any], results: list[StepResult]) -> None:
    outputs = {name: [result.info.get(name) for result in results] for name in schema}
    outputs |= {"completion": as_cells(actions), "reward": [result.reward for result in results]}
    check_outputs(step, schema, outputs, [row for row, result in enumerate(results) if "faults" not in result.info])
