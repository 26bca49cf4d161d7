"""atheris harness: whatever a reply and its gold answer hold, `builtin:math` gives a verdict."""

import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["rewardhost.sample_plugins"]):
    from rewardhost import BadInput
    from rewardhost.sample_plugins.math import check_math


def exercise(data: bytes) -> None:
    given, _, gold = data.decode(errors="ignore").partition("\n")
    for reply in (given, rf"\boxed{{{given}}}"):
        try:
            assert check_math(reply, gold, {}, prompt=f"${given}$")["reward"] in (0, 1)
        except BadInput:
            assert not gold.strip()


if not any((corpus := Path(sys.argv[1])).iterdir()):  # it starts from the answers that the tests know
    for number, line in enumerate((Path(__file__).parents[1] / "rewards" / "math_cases.txt").read_text().splitlines()):
        gold, *others = line.split(" || ")
        for place, form in enumerate(" ; ".join(others).split(" ; ")):
            (corpus / f"{number}-{place}").write_text(f"{form}\n{gold}")

atheris.Setup(sys.argv, exercise)
atheris.Fuzz()
