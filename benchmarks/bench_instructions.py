"""`builtin:instructions` beside IFEval's own checker, as lm-evaluation-harness ships it."""

import importlib
import importlib.util
import os
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from unittest import mock

from rewardhost import PluginHost

from .harness import Result, afresh, compare, read

# For these, the peer needs NLTK's Punkt model, which is in no package. Both sides leave out the rows that have one.
NEED_PUNKT = {"length_constraints:number_sentences", "change_case:capital_word_frequency"}


def reference_checker() -> Callable[[dict], list[list[bool]]]:
    """Only its IFEval folder is imported, since the harness takes PyTorch and much else."""
    if (spec := importlib.util.find_spec("lm_eval")) is None:
        raise SystemExit(
            "this benchmark needs: pip install langdetect immutabledict nltk; pip install --no-deps lm-eval"
        )
    for name in ("lm_eval", "lm_eval.tasks"):
        sys.modules[name] = package = ModuleType(name)
        package.__path__ = [os.path.join(spec.submodule_search_locations[0], *name.split(".")[1:])]
    with mock.patch.dict(os.environ, LOCAL_RANK="1"):  # rank 0 would download Punkt
        peer = importlib.import_module("lm_eval.tasks.ifeval.utils")

    def check(batch: dict) -> list[list[bool]]:
        return [
            peer.test_instruction_following_strict(
                peer.InputExample(0, prompt="", **answer), text
            ).follow_instruction_list
            for text, answer in zip(batch["completion"], batch["answer"], strict=True)
        ]

    return check


def run() -> Iterator[Result]:
    peer = reference_checker()
    rows = [row for row in read("instructions.jsonl") if NEED_PUNKT.isdisjoint(row["answer"]["instruction_id_list"])]
    labels = [label for row in rows for label in row["label_each"]]

    def agrees(followed: list[list[bool]]) -> bool:
        """Not to the full: the peer's language detector is random, and we refuse some replies that it pays."""
        found = [verdict for row in followed for verdict in row]
        return sum(verdict == label for verdict, label in zip(found, labels, strict=True)) >= 0.98 * len(labels)

    with PluginHost() as host:
        for backend, settings in (("sidecar", {"workers": 1}), ("python", {})):
            handle = host.load("builtin:instructions", backend=backend, **settings)
            yield compare(
                f"`builtin:instructions` on `{backend}`, one worker",
                "IFEval's checker, from lm-eval",
                lambda batch, handle=handle: handle.score(batch).columns["followed"],
                peer,
                fresh=afresh({name: [row[name] for row in rows] for name in ("completion", "answer")}),
                check=lambda ours, theirs: agrees(ours) and agrees(theirs),
                rows=len(rows),
                repeats=9,
                target=3,
            )
