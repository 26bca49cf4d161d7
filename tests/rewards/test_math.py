"""How `math` reads a reply, and that nothing a model can write makes it fail."""

import re
import runpy
from pathlib import Path

import pytest
from support import ROOT, SHARED, columns_of, read_rows, require

from rewardhost import ConfigError
from rewardhost.pipeline import Pipeline

FORMULA = re.compile(r"(?<!\\)\$\$?([^$]+)\$\$?|\\\[(.+?)\\\]", re.DOTALL)


@pytest.mark.parametrize(
    ("reply", "extracted"),
    [
        (r"First \boxed{1}. That missed a case, so \boxed{2}.", "2"),
        (r"\boxed{2} was a slip. The final answer is $1$.", "2"),
        (r"The answer is 1. I hope it is correct. <answer>2</answer>", "2"),
        (r"\boxed{\{1\}} and \fbox {x^{2}}", r"\{1\}; x^{2}"),
        (r"\[\boxed{1}, \quad \boxed{2}\] \[ \boxed{ 1 } \]", "1; 2"),
        (r"$x_1 = \boxed{1}$ or $x_2 = \boxed{2}$", "1; 2"),
        (r"\boxed{2} goes in \boxed{}", "2"),
        (r"The answer is 2. \boxed{} \boxed{ } \boxed{\text{ }} \boxed{\,}", None),
        (r"The answer is 2. <answer>\boxed{}</answer>", None),
        (r"\boxed{2} or rather \boxed{2", None),
        (r"\boxed{2} <answer>2", None),
        (r"$\boxed 2$ of 3", "2"),
        ("<answer>We add them. The answer is 2.</answer>", "2"),
        ("1 + 1\n#### 2", "2"),
        ("So:\n#### \\frac{x}{2}", r"\frac{x}{2}"),
        ("So:\n#### north", "north"),
        ("\\boxed{2}\n#### Conclusion", "2"),
        ("#### 1. Add\nIt is 2", None),
        ("#### $x > 0$\nIt is 2", None),
        ("So the answer is $\\frac{1}{2}$. We are done.", r"$\frac{1}{2}$"),
        ("**Answer:** 2.5 km\n\nIt took 3 steps.", "2.5 km"),
        ("The answer is:\n\\[\nx + 1\n\\]", "\\[\nx + 1\n\\]"),
        ("**Final Answer**\n\n12", "12"),
        ("The answer is 5, because 2 + 3 = 5.", "5"),
        ("The answer is 5!", "5"),
        ("The answer is 17. Wait, I miscounted.", None),
        ("The answer is 17. Let me start again and", None),
        (" $x + 1$\n", "$x + 1$"),
        ("Take 12", None),
        ("So it is 12.", None),
    ],
)
def test_the_stated_answer(builtin, reply, extracted):
    assert builtin("math").score({"completion": [reply], "answer": ["2"]}).columns["extracted"] == [extracted]


@pytest.mark.parametrize(
    ("reply", "reward"),
    [
        *[(reply, 1) for reply in ("ANSWER: 18", "### Answer\n18", "**Answer**\n18", "答案：18", "**Answer: 18** ✅")],
        ("The answer to the problem is 18.", 1),
        (r"**Answer:** Terry spends **\$18.00** on yogurt over 30 days.", 1),
        ("Answer: Mrs. Lee has 18 toys.", 1),
        ("Answer: The value of $x$ is $18$.", 1),
        ("<answer>Janet makes $18 a day.</answer>", 1),
        ("The answer is $18$, achieved when $x = 1$.", 1),
        ("The answer is 18. This answer is consistent with the data.", 1),
        ("Answer: 18\n\nLet me know if anything is incorrect!", 1),
        ("Answer: Tom does not have 18 toys.", 0),
        ("Answer: Tom has 18 million toys.", 0),
        ("Answer: Tom has half of 18 toys.", 0),
        ("Answer: Tom has 18 or 20 toys.", 0),
        ("I don't think the answer is 18.", 0),
        ("Incorrect answer: 18", 0),
        ("The answer is 18, which is wrong.", 0),
        ("Suppose the answer is 18. Then we get a contradiction.", 0),
        ("The answer is 18. Actually, it is 20.", 0),
        ("The answer is 18. Or maybe 20.", 0),
        ("The answer is 18\nor 20", 0),
        *[(f"The answer is {other}.", 0) for other in ("between 18 and 20", "18-20", "18 to 20", "less than 18")],
        *[(f"The answer is {other}.", 0) for other in ("18, 20", "18 + 2", "18:30")],
        (r"\boxed{20} (or \boxed{18})", 0),
        (r"\boxed{20}, or alternatively \boxed{18}", 0),
        ("#### 18 (or 20)", 0),
        *[(rf"\boxed{{18}}. Final: \boxed{broken}", 0) for broken in (r"\frac12", "(20)", " x")],
    ],
)
@pytest.mark.parametrize("name", ["math", "numeric_answer"])
def test_what_a_reply_stands_by(judge, name, reply, reward):
    assert judge(name, reply, "18") == reward


def test_it_says_how_it_compared(builtin):
    rows = {
        r"\boxed{\dfrac {1}{2}}": (r"\frac{1}{2}", 1, "text"),
        r"\boxed{0.5}": (r"\frac{1}{2}", 1, "value"),
        r"\boxed{(B) 7}": ("B", 1, "choice"),
        r"\boxed{1+1}": ("2", 0, "left undone"),
        r"\boxed{\int x}": ("2", 0, "unreadable"),
        r"\boxed{" + "1+" * 900 + "1}": ("901", 0, "too large"),
        "I cannot tell which it is, 2 or 3.": ("2", 0, "no answer"),
    }
    golds, rewards, compared = map(list, zip(*rows.values(), strict=True))
    scores = builtin("math").score({"completion": list(rows), "answer": golds})
    assert (scores.rewards, scores.columns["compared"]) == (rewards, compared)


@pytest.mark.parametrize(
    "gold", [r"$\frac12$", r"\(\frac12\)", r"Halve it: $\boxed{\frac12}$.", "1 / 2\n#### 0.5", 0.5, ["", "7", "1/2"]]
)
def test_gold_answers_as_data_sets_store_them(judge, gold):
    assert (judge("math", r"\boxed{0.50}", gold), judge("math", r"\boxed{2}", gold)) == (1, 0)


def test_a_tolerance_is_relative(judge):
    assert judge("math", r"\boxed{1.62 \times 10^{-19}}", "1.6e-19", tolerance=0.02) == 1
    assert judge("math", r"\boxed{557 \text{ nm}}", "560", tolerance=0.02) == 1
    assert judge("math", r"\boxed{1.7e-19}", "1.6e-19", tolerance=0.02) == 0
    assert judge("math", r"\boxed{0}", "1.6e-19", tolerance=0.02) == 0
    assert judge("math", r"\boxed{56 \times 10}", "560", tolerance=0.02) == 0


@pytest.mark.parametrize("config", [{"tolerance": -1}, {"tolerance": 1}, {"tolerance": "2%"}, {"opened": 1}])
def test_bad_options_are_refused(host, config):
    with pytest.raises(ConfigError, match=next(iter(config))):
        host.load("builtin:math", backend="python", config=config)


def test_a_run_knows_every_file_that_its_verdicts_depend_on(builtin):
    files = {path.name for path in (ROOT / "sample_plugins" / "math").glob("*.py")} | {"stated.py", "answers.py"}
    assert {Path(path).name for path in builtin("math").sources} == files


def test_it_has_no_timeout(builtin):
    handle = builtin("math")
    assert handle.description.timeout_under(handle.options) is None


def test_a_model_that_boxes_in_a_loop(judge):
    assert judge("math", r"\boxed{}. " * 100_000, "2") == 0
    assert judge("math", r"So $\boxed{2}$. " * 60_000, "2") == 1
    assert judge("math", "".join(rf"\boxed{{{n}}} " for n in range(100_000, 1, -1)), "2") == 0


def test_degenerate_completions_earn_nothing(host):
    """Bounded work takes milliseconds on each of these, and anything else runs into the deadline."""
    degenerate = runpy.run_path(str(ROOT / "benchmarks" / "degenerate.py"))["completions"]
    handle = host.load("builtin:math", workers=1, timeout=5)
    for name, completion in degenerate():
        golds = ["42", "x+1", r"\lfloor n/2 \rfloor", r"\{1, 2\}"]
        assert handle.score({"completion": [completion] * 4, "answer": golds}).rewards == [0] * 4, name


@pytest.mark.parametrize("backend", ["default", "python or sidecar"])
def test_the_shared_cases(builtin, backend):
    require((SHARED / "verdict_cases.jsonl").exists(), f"there is no {SHARED / 'verdict_cases.jsonl'}")
    for case in read_rows(SHARED / "verdict_cases.jsonl"):
        other = "python" if case["plugin"] == "math" else "sidecar"
        handle = builtin(case["plugin"], None if backend == "default" else other)
        assert handle.score(columns_of([case])).rewards == [case["expected"]], case


def test_the_example_on_real_output(data):
    """Each row that is paid against its label has been read: the answer is right, and the label wrong."""
    rows = [row for name in ("mixed", "instruct", "base", "groups") for row in read_rows(data / f"math_{name}.jsonl")]
    with Pipeline.from_config(ROOT / "examples" / "math.toml") as pipeline:
        scores = pipeline.score({name: [row[name] for row in rows] for name in ("prompt", "completion", "answer")})
    assert not scores.faults
    differences = [reward - row["label"] for reward, row in zip(scores.rewards, rows, strict=True)]
    assert differences.count(1) <= 23
    assert differences.count(-1) <= 7


def test_the_last_formula_of_a_question_is_paid_only_where_it_is_the_answer(builtin, data):
    rows = [
        (row, found[-1]) for row in read_rows(data / "math_instruct.jsonl") if (found := FORMULA.findall(row["prompt"]))
    ]
    copies = ["".join(groups).strip().rstrip(".,?") for _, groups in rows]
    batch = {name: [row[name] for row, _ in rows] for name in ("prompt", "answer")}
    batch["completion"] = [rf"\boxed{{{copy}}}" for copy in copies]
    assert len(rows) > 400
    rewards = builtin("math").score(batch).rewards
    paid = [(copy, gold) for copy, gold, reward in zip(copies, batch["answer"], rewards, strict=True) if reward]
    assert [(copy, gold) for copy, gold in paid if copy.removesuffix(r"^\circ") != gold.removesuffix(r"^\circ")] == []


@pytest.mark.heavy
def test_the_manuals_config_runs_trls_own_reward(write):
    config = re.search(r"```toml\n(.*?)```", (ROOT / "docs" / "math.md").read_text(), re.DOTALL)[1]
    with Pipeline.from_config(write("paper.toml", config)) as pipeline:
        chats = [[{"role": "assistant", "content": rf"\boxed{{{given}}}"}] for given in (r"37 \times 43", "7")]
        assert pipeline.score({"completion": chats, "answer": ["$1591$"] * 2}).rewards == [1, 0]
