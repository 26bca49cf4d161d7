"""Which answers equal which, through the real host."""

from pathlib import Path

import pytest

CASES = [
    [column.strip() for column in f"{line}||".split("||")[:4]]
    for line in (Path(__file__).parent / "math_cases.txt").read_text(encoding="utf-8").splitlines()
    if line and not line.startswith("#")
]


@pytest.mark.parametrize(("gold", "right", "wrong", "question"), CASES, ids=[case[0] for case in CASES])
def test_forms(judge, gold, right, wrong, question):
    expected = {gold: 1} | {form: n for n, forms in enumerate((wrong, right)) for form in forms.split(" ; ") if form}
    rewards = {form: judge("math", rf"So $\boxed{{{form}}}$.", gold, question) for form in expected}
    assert [(form, reward) for form, reward in rewards.items() if reward != expected[form]] == []
