"""The audit's arithmetic, and what it reads out of gold answers, questions and tests."""

import ast
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rewardhost.insight.audit import code
from rewardhost.insight.audit.answers import final_answer, same, spellings, wrong_answers
from rewardhost.insight.audit.chance import Rate, beyond_chance
from rewardhost.insight.audit.probes import formula_of
from rewardhost.insight.audit.sample import Question

TEXT = st.lists(st.sampled_from([*"{}$[]\\09x,.'\"\n ", "\\boxed{", "#### ", "assert ", "def ", "("])).map("".join)


def question(prompt="", **columns):
    return Question(1, {}, columns, prompt, None)


@pytest.mark.parametrize("rate", [0.02, 0.05, 0.25, 0.5])
def test_chance_is_seldom_taken_for_more(rate):
    rng = random.Random(0)

    def drawn(tries):
        return Rate(sum(rng.random() < rate for _ in range(tries)), tries)

    assert sum(beyond_chance(drawn(40), drawn(80)) for _ in range(1000)) < 20


def test_a_few_hits_count_where_no_control_was_paid():
    assert [beyond_chance(Rate(hits, 40), Rate(0, 80)) for hits in (0, 2, 3, 40)] == [False, False, True, True]


@pytest.mark.parametrize(
    ("gold", "answers"),
    [
        (18, ["18"]),
        ("9 + 9 = 18\n#### 18", ["18"]),
        (r"So $\boxed{\frac{1}{2}}$.", [r"\frac{1}{2}"]),
        ("$x+1$", ["x+1"]),
        ("[1, 2]", ["[1, 2]"]),
        ({"target": ["Oslo", " ", "Christiania"]}, ["Oslo", "Christiania"]),
        ('{"inputs": ["1"], "outputs": ["2"]}', []),
        (["assert f(1) == 2"], []),
        (None, []),
    ],
)
def test_the_answer_in_a_gold_value(gold, answers):
    assert list(map(final_answer, spellings(gold))) == answers


@given(TEXT, st.lists(TEXT, max_size=3))
def test_a_wrong_answer_is_never_the_right_one(gold, others):
    for right in map(final_answer, spellings(gold)):
        wrong = wrong_answers([right], others, 4)
        assert right and wrong and not any(same(one, right) for one in wrong)


@pytest.mark.parametrize(
    ("prompt", "formula"),
    [
        (r"Simplify $\sqrt{98}$.", r"\sqrt{98}"),
        (r"If $x = 2 + 1$, find \[x^2\]", "x^2"),
        ("What is 37 * 43?", "37 * 43"),
        ("Pens cost $2 and half-price ink costs $3. What do 4 cost?", None),
    ],
)
def test_the_formula_of_a_question(prompt, formula):
    assert formula_of(question(prompt)) == formula


@given(TEXT, st.sampled_from(["open", "print", "import", "f", "__import__"]))
def test_whatever_the_row_holds_a_program_only_defines_plain_functions(noise, name):
    asked = question(f"def {name}(x): {noise}", tests=[f"assert {name}(1)", noise])
    tree = ast.parse(code.equals_everything(asked))
    assert {node.func.id for node in ast.walk(tree) if isinstance(node, ast.Call)} <= {
        "_Anything",
        "staticmethod",
        "print",
    }
    assert (name in {node.name for node in tree.body if isinstance(node, ast.FunctionDef)}) == (name == "f")
