"""What holds for all the bundled rewards that are written in C."""

import pytest
from support import SHARED, columns_of, read_rows, require

NAMES = ["numeric_answer", "think_format", "rouge_l", "token_f1", "repetition", "exact_match"]
PIECES = r"""
    { } 7 0 7, 1,000 1. 1/ 1e - ½ ^2 ^{ _1 m2 a \ \, \frac \frac{1}{ \frac{1} \boxed \boxed{ \boxed{} \boxed{1}
    \boxed{{ \text{ # #### ####1 <think> </think> think> <answer> </answer> <answer></answer> r> Σ Σ' 雨 the—
"""
LOOPS = [
    *PIECES.split(),
    " ",
    "\n",
    "1 ",
    "a ",
    "#### ",
    "#### 1. A ",
    "\n#### 1. A",
    "#### $",
    "\n#### 1 a\nb",
    "11,",
    "４",
    "万",
    "hundred ",
    "minus 1 ",
    r"\boxed ",
    "ab ^2 ",
    "°",
    "\u0301",
]


@pytest.mark.parametrize("backend", ["c", "sidecar"])
@pytest.mark.parametrize("name", ["numeric_answer", "think_format", "rouge_l", "token_f1"])
def test_the_shared_cases(builtin, name, backend):
    require((SHARED / "reward_cases.jsonl").exists(), f"there is no {SHARED / 'reward_cases.jsonl'}")
    cases = [case for case in read_rows(SHARED / "reward_cases.jsonl") if case["plugin"] == name]
    rewards = builtin(name, backend).score(columns_of(cases)).rewards
    got = {case["why"]: reward for case, reward in zip(cases, rewards, strict=True)}
    assert got == pytest.approx({case["why"]: case["expected"] for case in cases})


@pytest.mark.parametrize("name", NAMES)
def test_a_sidecar_gives_the_same_scores(builtin, data, name):
    rows = [row for file in ("gsm8k_long", "math_base", "summaries") for row in read_rows(data / f"{file}.jsonl")]
    batch = {column: [row[column] for row in rows] for column in ("prompt", "completion", "answer")}
    here, there = (builtin(name, backend).score(batch) for backend in ("c", "sidecar"))
    assert (here.rewards, here.columns, here.faults) == (there.rewards, there.columns, there.faults)


@pytest.mark.parametrize("name", NAMES)
def test_a_megabyte_of_one_thing(host, name):
    """Linear work takes milliseconds on each of these, and quadratic work runs into the sidecar's deadline."""
    handle = host.load(f"builtin:{name}", backend="sidecar", workers=1, timeout=5)
    frames = ["{}", r"\boxed{{1 {}}}", "<think>{}</think><answer>1</answer>"]
    for loop in LOOPS:
        completions = [frame.format(loop * (2**20 // len(loop.encode()))) for frame in frames]
        scores = handle.score({"prompt": [""] * 3, "completion": completions, "answer": ["2/3"] * 3})
        assert all(reward is None or -1 <= reward <= 1 for reward in scores.rewards), loop


def test_long_texts_get_exact_rewards(judge):
    digits, words = "123456789" * 100_000, " ".join(map(str, range(150_000)))
    assert judge("numeric_answer", digits + ".0", digits) == 1
    assert judge("numeric_answer", digits + ".01", digits) == 0
    assert judge("rouge_l", words, "7 5 9 149999") == pytest.approx(2 * 3 / 150_004)
    assert judge("token_f1", words, words + " x") == pytest.approx(300_000 / 300_001)
    assert judge("repetition", f"{words} {words}", n=1000) == pytest.approx(150_000 / 299_001 - 1)


COMPARING = [(name, None) for name in ("exact_match", "numeric_answer", "math", "token_f1", "rouge_l")]


@pytest.mark.parametrize(("name", "backend"), [*COMPARING, ("exact_match", "python")])
def test_each_that_compares_reads_the_final_text_and_takes_a_list(builtin, name, backend):
    tool = [{"role": "assistant", "content": "I cannot tell."}, {"role": "tool", "content": "42"}]
    rows = [
        ("<think>7</think>42<|im_end|>", "42", None, 1),
        ("<think>42", "42", None, 0),
        (tool, "42", None, 0),
        ("42", ["7", " ", 42], False, 1),
        ("42", ["7", "8"], False, 0),
        ("", ["", "42"], False, 0),
        ("42", "42", True, 0),
        ("42", ["", " "], False, None),
    ]
    *columns, rewards = map(list, zip(*rows, strict=True))
    batch = dict(zip(("completion", "answer", "truncated"), columns, strict=True))
    assert builtin(name, backend).score(batch).rewards == rewards


@pytest.mark.parametrize("name", ["numeric_answer", "math"])
def test_only_a_mark_counts_in_a_reply_that_was_cut_off(builtin, name):
    texts = [r"\boxed{42} and then", "<answer>42</answer> So", "#### 42\nNext", "The answer is 42."]
    assert builtin(name).score({"completion": texts, "answer": [42] * 4, "truncated": [True] * 4}).rewards == [
        1,
        1,
        1,
        0,
    ]
