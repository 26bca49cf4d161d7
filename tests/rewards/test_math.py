import itertools
import runpy
import sys
import threading

import math_verify
import pytest
from support import ROOT, columns_of, read_rows

from rewardhost import ConfigError, LoadError
from rewardhost.pipeline import Pipeline
from rewardhost.sample_plugins.math_verify import _mend_grammar

BOTH = ["math_quick", "math_verify"]

# Answers that are easily taken for each other. Every pair within a family is tried.
FAMILIES = {
    "fractions": r"\frac12; \dfrac{1}{2}; 1/2; 0.5; .50; \frac{2}{4}; -\frac{1}{2}; \frac{-1}{2}; 1\frac12; 1 1/2; 3/2",
    "rounding": r"\frac13; 0.333333; 0.3333333333; 0.33; 0.333334; 0.\overline{3}; 0.0000001; 0",
    "separators": r"1,234; 1, 234; 1234; 1{,}234; 1,\!234; 1\,234; 234,1; 1.234; 12 34; 01234",
    "intervals": r"(1,2); [1,2); \left( 1, 2 \right); (2,1); 1,2; 1<x<2; (1,\infty); (1, +\infty)",
    "sets": r"\{1,2\}; \{2, 1\}; \left\{1,2\right\}; 1,2; 2,1; 12; 1 \text{ or } 2; \pm 1; 1,-1",
    "units": r"30; 30^\circ; 30^{\circ}; \$30; \$30.00; 30\text{ cm}; 30 \mbox{ cm}; 30 m; \frac{\pi}{6}; 60^\circ",
    "percent": r"25\%; 25; 0.25; \frac14; 25 \%; 0.25\%",
    "equations": r"x=5; 5; x = 5; y=5; 5=x; 2x=10; -5; x=-5",
    "powers": r"2^{10}; 2^10; 2^{1}0; 1024; 2e3; 2000; 2\times10^3; x^2; x^{2}; x_{2}",
    "roots": r"2\sqrt3; 2\sqrt{3}; \sqrt{12}; \sqrt12; \sqrt{1}2; 2 \pi r; 2\pi r",
    "words": r"\text{(B)}; \textbf{(B)}; B; b; \text{east}; east; \text{west}",
}
SETTINGS = [
    r"First $\boxed{1}$. Then, after a long look at all of the cases that were left out above, $\boxed{2}$.",
    r"The roots are $\boxed{1}$ and $\boxed{2}$.",
    r"\[\boxed{1}, \boxed{2}\]",
    r"\boxed{2}, so again \boxed{2}",
    r"\boxed{2} or rather \boxed{1",
    r"The final answer is $1$ or $\boxed{2}$.",
    r"The final answer is $\boxed{2}$ and $1$.",
    r"$\boxed{2}$ was a slip. The final answer is $1$.",
    r"The final answer is $1$. I hope it is correct. $\boxed{2}$",
    r"$\boxed{2}$% of them",
    r"It is $2$.",
]


def library_verdict(completion, gold):
    _mend_grammar()  # the heavy tests leave verl's older ANTLR installed
    completion, gold = (text.replace(r"1\,234", "1234") for text in (completion, gold))  # which it reads as a sum
    return math_verify.verify(math_verify.parse(f"${gold}$"), math_verify.parse(completion))


def check_against_the_library(builtin, pairs):
    completions, golds = map(list, zip(*pairs, strict=True))
    verdicts = builtin("math_quick").score({"completion": completions, "answer": golds}).rewards
    decided = {pair: verdict for pair, verdict in zip(pairs, verdicts, strict=True) if verdict is not None}
    assert decided == {pair: library_verdict(*pair) for pair in decided}
    return decided


@pytest.mark.parametrize("family", FAMILIES)
def test_quick_never_contradicts_math_verify(builtin, family):
    answers = FAMILIES[family].split("; ")
    pairs = [(rf"So $\boxed{{{given}}}$.", gold) for given, gold in itertools.product(answers, repeat=2)]
    assert len(check_against_the_library(builtin, pairs)) > len(answers)


def test_several_boxes_and_the_words_around_them(builtin):
    pairs = list(itertools.product(SETTINGS, ["1", "2", "1,2", "0.02"]))
    assert check_against_the_library(builtin, pairs)
    completions, golds = map(list, zip(*pairs, strict=True))
    rewards = builtin("math_verify").score({"completion": completions, "answer": golds}).rewards
    assert rewards == [library_verdict(*pair) for pair in pairs]


@pytest.mark.parametrize(
    ("given", "gold", "verdict"),
    [
        (r"\left( 3, \dfrac{\pi}{2} \right)", r"(3,\frac{\pi}{2})", 1),
        (r"11\sqrt{2}", r"11\sqrt2", 1),
        ("0.75", r"\frac 34", 1),
        ("32348", r"\$32,\!348", 1),
        ("7", "8", 0),
        ("1" * 30, "1" * 29 + "2", 0),
        ("x+1", "1+x", None),
        (r"\sqrt{4}", "2", None),
    ],
)
def test_what_quick_decides(judge, given, gold, verdict):
    assert judge("math_quick", rf"\boxed{{{given}}}", gold) == verdict


@pytest.mark.parametrize("name", BOTH)
@pytest.mark.parametrize("gap", [r"\,", r"\, ", r"\;", "\\ ", "~", " ", "\u2009", "\u202f"])
def test_thousands_set_with_spaces(judge, name, gap):
    for spaced, right, wrong in [
        ("10 000", "10000", "0"),
        ("1 200", "1200", "201"),
        ("-1 000 000.5", "-1000000.5", "0"),
    ]:
        spaced = spaced.replace(" ", gap)
        for other, reward in ((right, 1), (wrong, 0)):
            assert judge(name, rf"\boxed{{{spaced}}}", other) == reward
            assert judge(name, rf"\boxed{{{other}}}", spaced) == reward


def test_thousands_inside_an_expression(judge):
    assert judge("math_verify", r"\boxed{1\,200\pi}", r"1200\pi") == 1
    assert judge("math_verify", r"\boxed{(1,\,200)}", "(1, 200)") == 1


def test_a_missing_extra_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "math_verify", None)
    with pytest.raises(LoadError, match=r"pip install '\.\[math\]'"):
        runpy.run_path(str(ROOT / "sample_plugins" / "math_verify.py"))


@pytest.mark.parametrize("name", BOTH)
def test_thinking_and_empty_boxes(judge, name):
    assert judge(name, r"<think>\boxed{2}", "2") == 0
    assert judge(name, r"\boxed{2}", "2", prompt="<think>\n") == 0
    assert judge(name, r"\boxed{2}", "2", opened=True) == 0
    assert judge(name, r"\boxed{2}</think>\boxed{3}", "2") == 0
    assert judge(name, r"\boxed{3}</think>\boxed{2}", "2", prompt="<think>") == 1
    assert judge(name, r"\boxed{2}", "2", prompt=[{"role": "user", "content": "<think>"}]) == 1
    assert judge(name, r"The answer is 2. \boxed{} \boxed{ } \boxed{\text{ }} \boxed{\,} \boxed{", "2") == 0
    assert judge(name, r"\boxed{2} goes in \boxed{}", "2") == 1
    assert judge(name, r"\boxed{2}", " ") == "input"


@pytest.mark.parametrize("name", BOTH)
def test_a_model_that_boxes_in_a_loop(judge, name):
    assert judge(name, r"\boxed{}. " * 100_000, "2") == 0
    assert judge(name, r"So $\boxed{2}$. " * 60_000, "2") == 1


@pytest.mark.parametrize(
    "gold", [r"$\frac12$", r"\(\frac12\)", r"Halve it: $\boxed{\frac12}$.", "1 / 2\n#### 0.5", 0.5]
)
def test_gold_answers_as_data_sets_store_them(judge, gold):
    assert (judge("math_verify", r"\boxed{0.5}", gold), judge("math_verify", r"\boxed{2}", gold)) == (1, 0)


@pytest.mark.parametrize("gold", [r"\frac{1}{2} + ) (", "???", r"\frac{1}{", "$"])
@pytest.mark.parametrize("completion", [r"\boxed{\frac{1}{2}}", "", "<think>"])
def test_an_unparsable_gold_answer_is_a_fault(judge, completion, gold):
    assert judge("math_verify", completion, gold) == "input"


@pytest.mark.heavy  # the trainers' environment has the older ANTLR
def test_percentages_are_read_under_any_antlr(judge):
    assert judge("math_verify", r"So 3 gives $\boxed{25\%}$", "0.25") == 1
    assert judge("math_verify", r"So 3 gives $\boxed{26}$", r"25\%") == 0


def test_a_timeout_is_a_fault_and_spares_the_other_rows(builtin):
    batch = {"completion": [r"\boxed{9^{9^{9^{9}}}}", r"\boxed{1+1}"], "answer": ["2", "2"]}
    scores = builtin("math_verify", time_limit=2).score(batch)
    assert scores.rewards == [None, 1]
    assert scores.faults[0].kind == "timeout"
    assert "took more than 2 s" in scores.faults[0].message


def test_an_error_that_the_library_swallows_is_a_fault(judge):
    completion = "The answer is " + "7" * 5000  # more digits than Python will convert
    assert not library_verdict(completion, "2")
    assert judge("math_verify", completion, "2") == "raised"


def test_it_runs_off_the_main_thread(builtin):
    handle, rewards = builtin("math_verify", "python"), []
    batch = {"completion": [r"\boxed{x+1}"], "answer": ["1+x"]}
    thread = threading.Thread(target=lambda: rewards.extend(handle.score(batch).rewards))
    thread.start()
    thread.join()
    assert rewards == [1]


@pytest.mark.parametrize("config", [{"time_limit": 0}, {"time_limit": 0.5}, {"opened": 1}])
def test_bad_options_are_refused(host, config):
    with pytest.raises(ConfigError, match=next(iter(config))):
        host.load("builtin:math_verify", backend="python", config=config)


def test_the_example_agrees_with_the_labels(data):
    rows = [row for name in ("instruct", "base", "groups") for row in read_rows(data / f"math_{name}.jsonl")]
    batch = {name: [row[name] for row in rows] for name in ("prompt", "completion", "answer")}
    with Pipeline.from_config(ROOT / "examples" / "math.toml") as pipeline:
        scores = pipeline.score(batch)
    assert not scores.faults
    assert sum(reward == row["label"] for reward, row in zip(scores.rewards, rows, strict=True)) >= 1542


@pytest.mark.heavy
@pytest.mark.parametrize("name", ["instruct", "base", "groups"])
def test_both_rewards_agree_on_real_output(builtin, data, name):
    batch = columns_of(read_rows(data / f"math_{name}.jsonl"))
    quick, full = (builtin(reward).score(batch).rewards for reward in BOTH)
    assert None not in full
    assert [row for row, verdict in enumerate(quick) if verdict not in (None, full[row])] == []
