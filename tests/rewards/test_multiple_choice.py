import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import columns_of, read_rows

CHOICES = ["the heart", "B cells", "the liver", "Both A and C", "E. coli", "1.5", "-1.5"]


@pytest.fixture
def score(builtin):
    def score(completion, answer="C", choices=CHOICES, **more):
        row = {"completion": completion, "answer": answer, "choices": choices, **more}
        return builtin("multiple_choice").score(columns_of([row]))

    return score


@pytest.mark.parametrize("choices", [CHOICES, None], ids=["choices", "none"])
@pytest.mark.parametrize(
    ("reply", "letter"),
    [
        *[(reply, "C") for reply in ("C", "c", "(C)", "C.", "C)", "**C**", "**C.** the liver", "Option C", "[C]")],
        (r"So $\boxed{\text{C}}$", "C"),
        (r"\boxed{\textbf{(C)}\ \text{the liver}}", "C"),
        ("<answer>C</answer>", "C"),
        ("#### C", "C"),
        ("The answer is (c).", "C"),
        ("The correct answer is:\n\n**C. the liver**\n\nIt filters blood.", "C"),
        ("**Answer:** C", "C"),
        ("ANSWER: $C$", "C"),
        ("### Final Answer\nC", "C"),
        ("答案是C。", "C"),
        ("I would choose option C because it filters.", "C"),
        ("So option C is correct.", "C"),
        ("The answer is (A). No, the answer is (C).", "C"),
        ("The answer is (C), not (B).", "C"),
        ("The answer is (C) because (A) is wrong. This answer is well known.", "C"),
        ("The answer is C. A healthy one filters.", "C"),
        (r"That gives \boxed{7}, so the answer is (C).", "C"),
        ("C. the liver\n\nIt filters blood.", "C"),
        ("It filters blood.\n\n**C**", "C"),
        ("The answer is (C). Options (A) and (B) do not filter.", "C"),
        ("The answer is A.", "A"),
        ("The answer is A because it pumps.", "A"),
        ("The answer is D. Both A and C", "D"),
        ("<think>The answer is (A).</think>(C)", "C"),
        ("The answer is a large organ.", None),
        ("The answer is A large organ.", None),
        ("Answer: I do not know.", None),
        ("A person has one.", None),
        ("The answer is not (C).", None),
        ("The answer is (C). Well, the answer is not among them.", None),
        ("The answer is (C). Wait, that is off.", None),
        ("The answer is (C)?", None),
        *[(f"The answer is {guesses}", None) for guesses in ("(C) or (D).", "C, D", "C/D", "C and D", "CD", "(C)(D)")],
        ("The answer is either C or D.", None),
        ("The answer is C or A.", None),
        ("The answer is C, but it could also be D.", None),
        ("The answer is C. the liver or A. the heart", None),
        ("Answer:\nC\nD", None),
        ("The answer is (C). Or maybe (D).", None),
        ("The answer is A.\nThe answer is B.\nThe answer is C.", None),
        (r"\boxed{C} \boxed{D}", None),
        (r"The answer is C. \boxed{", None),
        ("A. the heart\nB. B cells\nC. the liver", None),
        ("A B C D", None),
        ("<think>The answer is (C).", None),
        ("", None),
    ],
)
def test_a_choice_by_its_letter(score, reply, letter, choices):
    scores = score(reply, letter or "C", choices)
    assert (scores.columns["extracted"], scores.rewards) == ([letter], [float(letter is not None)])


@pytest.mark.parametrize(
    ("reply", "letter"),
    [
        ("The liver.", "C"),
        ("The answer is the **liver**, because it filters.", "C"),
        (r"\boxed{\text{liver}}", "C"),
        ("The answer is B cells.", "B"),
        ("The answer is E. coli", "E"),
        ("Answer: Both A and C", "D"),
        ("The answer is -1.5.", "G"),
        (r"\boxed{1.5}", "F"),
        ("The answer is (C) the heart.", None),
        ("The answer is the liver or the heart.", None),
        ("The answer is not the liver.", None),
        ("The heart, B cells, the liver", None),
        ("The answer is (Z).", None),
    ],
)
def test_a_choice_by_its_text(score, reply, letter):
    assert score(reply).columns["extracted"] == [letter]


@pytest.mark.parametrize("gold", ["C", "c", " (C) ", r"\boxed{C}", 2, 2.0, np.int64(2), "2", "The liver", ["A", "C"]])
def test_the_gold_is_a_letter_an_index_or_a_text(score, gold):
    assert [score(reply, gold).rewards[0] for reply in ("(C)", "the liver", "(B)")] == [1, 1, 0]


@pytest.mark.parametrize(
    "choices",
    [
        np.array(["x", "y", "z"]),
        ["A. x", "B. y", "C. z"],
        {"text": ["x", "y", "z"], "label": ["A", "B", "C"]},
        {"C": "z", "A": "x", "B": "y", "D": None},
        json.dumps(["x", "y", "z"]),
        "['x', 'y', 'z']",
    ],
)
def test_choices_as_data_sets_store_them(score, choices):
    assert score("(C)", "z", choices).rewards == [1]


def test_a_gold_text_needs_no_choices(score):
    assert [score(reply, "the liver", None).rewards[0] for reply in ("Answer: Liver", "the heart", "C")] == [1, 0, 0]


def test_digits_are_a_choices_text_unless_a_table_has_lost_their_type(score):
    assert score("(B)", "2", ["1", "2", "3"]).rewards == score("(C)", 2, ["1", "2", "3"]).rewards == [1]
    assert "may be an index or the text of B" in score("(B)", "2", '["1", "2", "3"]').faults[0].message


@pytest.mark.parametrize(
    ("gold", "choices"),
    [("Z", CHOICES), (7, CHOICES), (-1, None), ("a lung", CHOICES), (True, None), ([], None), ("A", "x")],
)
def test_bad_data_is_a_fault(score, gold, choices):
    assert score("(C)", gold, choices).faults[0].kind == "input"


def test_a_reply_that_was_cut_off_earns_nothing(score):
    assert score(r"\boxed{C}", truncated=True).rewards == [0]


PIECES = [
    "The answer is ",
    "Answer:",
    "(C)",
    "C",
    "A",
    " ",
    "\n",
    ".",
    "**",
    r"\boxed{",
    "}",
    " or ",
    " is correct",
    "liver",
]


@given(
    st.lists(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=9).map("".join), min_size=20, max_size=20)
)
def test_no_reply_is_a_fault(builtin, replies):
    assert (
        not builtin("multiple_choice")
        .score({"completion": replies, "answer": [0] * 20, "choices": [CHOICES] * 20})
        .faults
    )


def test_a_megabyte_of_one_thing(host):
    """Bounded work takes milliseconds on each of these, and quadratic work runs into the deadline."""
    replies = [
        frame.format(piece * (size // len(piece)))
        for piece in PIECES
        for frame in ("{}", "Answer: B{}")
        for size in (1900, 19_000, 2**20)
    ]
    batch = {"completion": replies, "answer": ["G"] * len(replies), "choices": [CHOICES] * len(replies)}
    assert not any(host.load("builtin:multiple_choice", workers=1, timeout=2).score(batch).rewards)


def test_real_output(builtin, data):
    batch = columns_of(read_rows(data / "multiple_choice.jsonl"))
    rewards = builtin("multiple_choice").score(batch).rewards
    assert sum(reward == label for reward, label in zip(rewards, batch["label"], strict=True)) >= 0.97 * len(rewards)
