import re
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import columns_of, read_rows

from rewardhost import ConfigError

# Each is one number, wherever it stands.
NUMBERS = {
    "1200": ["1,200", "1{,}200", r"1,\!200", r"1,\! 200", r"1\,200", "1 200", "1\u2009200", "1\u202f200", "1\xa0200"],
    "1200.0": ["$1,200.00", r"\$1200", "€1200", "1200€", "+1200", "01200", "1.2e3", "1.2E+03", "1.2 thousand"],
    "12e2": [r"1.2 \times 10^{3}", r"1.2\cdot10^3", "1.2 × 10³", "1.2 x 10^3", "1.2*10**3"],
    "1234567.89": ["1,234,567.89", r"1\,234\,567.890"],
    "0.5": [".5", "$.50", "1/2", "2 / 4", "½", "1⁄2", "50%", r"50\%", "50 percent", "5e-1", "5 × 10⁻¹", r"{1 \over 2}"],
    "1/2": [r"\frac{1}{2}", r"\dfrac{ 1 }{ 2 }", r"\tfrac12", r"\frac 1{2}", r"\frac{-1}{-2}", r"\frac{0.25}{.5}"],
    "-14": ["-14", "−14", "–14", "-$14", "$-14", r"-\$14.00", "-14°C", r"-14^\circ", r"-14^{\circ}\text{C}"],
    "-3/4": [r"-\frac{3}{4}", r"\frac{-3}{4}", r"\frac{3}{-4}", "-.75", "-¾", "3/-4"],
    "7.25": ["7 1/4", r"7\frac{1}{4}", r"7 \dfrac14", "7¼", "7 100/400"],
    "-1.5": ["-1 1/2", r"-1\frac{1}{2}"],
    "25": ["25 m^2", "25 m²", "25 m2", "25cm", r"25 \text{ km}^{2}", r"25\,\mathrm{m\,s^{-1}}", "25 km/h", "25th"],
    "25.": ["25%", "25 apples", "$25 a day", "**25**", r"\text{25}", r"\mathbf{25}", r"\(25\)", "$25$", "25-year-old"],
    "5": ["x = 5", "x_1 = 5", "x_{12}=5", r"\approx 5", r"\approx5", "5 kg of CO2", "5.", "5 p.m.", "5个", "{{5}}"],
    "30": [r"\theta = 30^\circ", r"\angle A = 30", r"\Delta T = 30\,\text{K}", r"\textcolor{red}{30}"],
    "1800000000": ["1.8 billion", r"\$1.8 \text{ billion}"],
    "18": [
        "18 t-shirts",
        "18 T-shirts",
        "18 x-rays",
        "18 e-mails",
        "18 - the total",
        "18 times a day",
        "18K",
        "18 千克",
    ],
    "18000": [r"\$18K", "$18k", r"\$18\text{k}", "€0.018M", "180 hundred", "1.8万", "18千", "１８，０００"],
    "200000": ["2,00,000", "2 hundred thousand", r"2 \text{ hundred thousand}", "２０万"],
    "36": ["3 dozen", r"3 \text{ dozen}", "３６", "３６．０", "７２／２", "０" * 20 + "３６"],
    "2.5": ["2 and a half", r"2 \text{ and a half}"],
    "-5": ["negative 5", "minus 5", r"\text{negative } 5", r"\text{minus } 5", "－５"],
    "0": ["0", "-0", "0.000", "0/7"],
}
EXPRESSIONS = r"""
    2,3 | 2 3 | 2 \text{ or } 3 | 2+3 | 2-3 | 2 \times 3 | 2^3 | 2^{x} | 2² | 2x | 2 y | 2ab | 2i | 2\pi | 2π | 2!
    | \sqrt{2} | \sqrt2 | \sqrt[3]{x} | √2 | 2\sqrt{x} | x+2 | x-2 | x - 2 | 2-x | 2/x | x/2 | \frac{x}{2} | \frac{2}{x}
    | x > 2 | x \le 2 | x \ne 2 | \pm 2 | \log 2 | e^2 | x^2 = 3 | 2:3 | (2, 3) | 2/0 | 2/3/1 | 2.\overline{3} | 2(x)
    | 2 \cdot x | 2*x | 2e99999 | 2_8 | 2\theta | none | 1+1=2
    | 2\mathrm{i} | 2 pi | 2 squared | square root of 2 | 2 or three | three or 2 | 2 or more | 2 and a third
    | less than 2 | It is not 2 | It isn't $2 | x minus 2 | 2 - x | 2 x-y
"""
PLACES = ["So it is {}.", r"1 + 1 = 2, \boxed{{{}}} for 3", "<answer> {} </answer> 3", r"<answer>\boxed{{{}}}</answer>"]


@pytest.mark.parametrize(("gold", "forms"), NUMBERS.items(), ids=NUMBERS)
def test_a_number_is_read_however_it_is_written(judge, gold, forms):
    for form in forms:
        for place in PLACES:
            assert judge("numeric_answer", place.format(form), gold) == 1, place.format(form)
            assert judge("numeric_answer", place.format(form), "2") == 0, place.format(form)
        assert judge("numeric_answer", f"#### {form}", gold) == 1, form
        assert judge("numeric_answer", gold, form) == 1, form


@pytest.mark.parametrize("inside", [inside.strip() for inside in EXPRESSIONS.split("|")])
def test_a_box_with_more_than_a_number_earns_nothing(judge, inside):
    for gold in ("2", "3", "-2", "5", "6", "8", "23"):
        assert judge("numeric_answer", rf"{gold} \boxed{{{inside}}} {gold}", gold) == 0, gold
    assert judge("numeric_answer", "2", inside) == "input"


@pytest.mark.parametrize(
    ("completion", "extracted"),
    [
        ("The sides are 3,4", "4"),
        ("Either 1234,567", "567"),
        ("about 0,125", "125"),
        ("days 3-14", "14"),
        ("well--14", "14"),
        ("Items:\n- 14", "14"),
        ("x=-14", "-14"),
        ("答案是-14。", "-14"),
        (r"y \approx-14", "-14"),
        ("That is the end.5", "5"),
        ("Hmm...5", "5"),
        ("so _42_", "42"),
        ("It is 6, by step_2 of H2O", "6"),
        ("It is 9.8 m/s^2.", "9.8"),
        (r"It is 12 \text{ square feet}^{2}", "12"),
        ("It is 2^10", None),
        (r"It is $3\sqrt{2}$", None),
        (r"It is \frac{\pi}{2}", None),
        (r"It is \frac{1 + 3}{2}", None),
        ("It is at 3:45", None),
        ("A:26", "26"),
        ("It is 5 million.", "5 million"),
        (r"\boxed{- 5}", "- 5"),
        (r"\boxed{x = -\,5}", r"-\,5"),
        (r"\boxed {5} 6", "5"),
        (r"$\boxed 5$ 6", "5"),
        (r"\fbox{5} 6", "5"),
        (r"\boxed{\boxed{5}} 6", "5"),
        (r"\boxed{\text{The total is } 5 \text{ {big} cups}} 6", "5"),
        (r"\boxed{5} goes in \boxed{ }", "5"),
        (r"5 goes in \boxed{\text{}}", None),
        (r"Use \boxed for 5", "5"),
        (r"\boxed{5} \boxed", None),
        (r"\boxed{\frac{1}{2}", None),
        ("\\boxed{4}\n#### 5", "5"),
        ("#### 4\n\\boxed{5}", "5"),
        ("#### 4\n<answer>5</answer>", "5"),
        ("<answer>4</answer>\n#### 5", "5"),
        ("<answer>\nShe has 5 apples, I think.\n</answer> 6", "5"),
        ("<answer>#### 5</answer>", "5"),
        ("<answer>4 or 5</answer>", None),
        ("<answer>5", None),
        ("<answer>five</answer> 5", None),
        ("####5\n6", "5"),
        ("#### 5.\r\nChecked 6 times", "5"),
        ("#### 5 dollars\nChecked 6 times", "5"),
        ("#### **$5**\nChecked 6 times", "5"),
        ("So #### 5. Checked 6 times", "5"),
        ("#### 5 (2 + 3)", "5"),
        ("#### 5<|im_end|>", "5"),
        ("#### 5.</s>", "5"),
        ("#### 4 or 5", None),
        ("#### 5\n#### Check\n6 is too many", "5"),
        ("#### Step 4\nIt is 5", "5"),
        ("#### 4) add\nIt is 5", "5"),
        ("#### 4: Add\nIt is 5", "5"),
        ("#### **4. Add**\nIt is 5", "5"),
        ("#### 4.1 Adding\nIt is 5", "5"),
        ("#### 4 Ways to add\nIt is 5", "5"),
        ("#### 4. 2 more boxes\nIt is 5", "5"),
        ("#### 4. 求和\nIt is 5", "5"),
        ("#### 4 ways to add\nIt is 5", "5"),
        ("\\boxed{4}\n#### 5 cups of flour\n", "5"),
        ("#### 4th day\nIt is 5", "5"),
        ("#### 20% discount\nSo the answer is 5.", "5"),
        ("#### 3 p.m. shift\nAnswer: 5", "5"),
        ("#### 2023 sales\nok\n#### 2024 sales\nok\n#### Sum\nSo the answer is 5.", "5"),
        ("#### 1\ufe0f\u20e3 Add\nIt is 5", "5"),
        ("\\boxed{5}\n\n#### 2024 update\nok", "5"),
        ("#### 5 apples\nThe answer is above", "5"),
        ("#### 4 Dollars\nThat took 5 steps", "5"),
        ("<answer>The two have 5 more than Tom</answer>", "5"),
        ("10 minus 5", "5"),
        ("答案是４２。", "４２"),
        ("3万5千", None),
        ("Either 1,20,30", "30"),
        ("##### 4\nIt is 5", "5"),
        ("### 4\nIt is 5", "5"),
        ("<think>4</think>5", "5"),
        ("4</think>3</think>5", "5"),
        ("<think>4</think>", None),
        ("<think>4</think>5<think>6", None),
    ],
)
def test_the_final_answer(builtin, completion, extracted):
    scores = builtin("numeric_answer").score({"completion": [completion], "answer": [extracted or "5"]})
    assert (scores.columns["extracted"], scores.rewards) == ([extracted], [float(extracted is not None)])


def test_a_mark_is_found_at_every_distance_from_either_end(builtin):
    marks = ["\n#### 5\n", r"\boxed{5}", "<answer>5</answer>", r"\boxed{4}</think>5"]
    texts = ["." * before + mark + "." * behind for mark in marks for before in range(40) for behind in range(150)]
    texts = [text if "think" in text else text + " 6" for text in texts]
    assert set(builtin("numeric_answer").score({"completion": texts, "answer": ["5"] * len(texts)}).rewards) == {1}


def test_what_opens_the_thinking(judge):
    assert judge("numeric_answer", "8", "8", prompt="<think> \n") == 0
    assert judge("numeric_answer", "8", "8", opened=True) == 0
    assert judge("numeric_answer", "7</think>8", "8", opened=True) == 1
    assert judge("numeric_answer", "8", "8", prompt="Reason in <think> tags.") == 1
    assert judge("numeric_answer", "8", "8", prompt="<think>\n\n</think>\n\n") == 1
    assert judge("numeric_answer", "8", "8", prompt=[{"role": "user", "content": "Start with <think>"}]) == 1


@pytest.mark.parametrize("form", ["5 million", "5 hundred", "$5k", "$5M", "5万", "minus 5", "5 and a half"])
def test_a_word_that_changes_the_value_is_no_unit(judge, form):
    for place in PLACES:
        assert judge("numeric_answer", place.format(form), "5") == 0


def test_dozens_are_read_both_ways(judge):
    assert [judge("numeric_answer", "3 dozen", gold) for gold in ("3", "36", "12")] == [1, 1, 0]


def test_a_gold_answer_that_is_text_is_pointed_to_other_rewards(builtin):
    scores = builtin("numeric_answer").score({"completion": ["5"], "answer": ["Paris"]})
    assert "builtin:exact_match for text" in scores.faults[0].message


@pytest.mark.parametrize("gold", ["", " \n", "five", "####", None])
def test_a_gold_answer_that_is_no_number_is_a_fault(judge, gold):
    assert judge("numeric_answer", "<think>5", gold) == "input"


sizes = st.one_of(st.integers(-30, 30), st.integers(-(10**60), 10**60))


@given(sizes, sizes.filter(bool), st.integers(1, 10**25), st.integers(-1, 1))
def test_fractions_are_compared_exactly(judge, top, bottom, factor, error):
    completion = rf"\boxed{{\frac{{{top * factor + error}}}{{{bottom * factor}}}}}"
    assert judge("numeric_answer", completion, f"{top}/{bottom}") == (error == 0)


@given(sizes, st.integers(-12, 12), st.integers(-40, 40), st.sampled_from(["0", "0.01", "0.3", "2", "1e-30"]))
def test_tolerance_is_exact_too(judge, base, steps, exponent, tolerance):
    gold = base * Fraction(10) ** exponent
    near = gold + steps * Fraction(tolerance if tolerance != "0" else 1) / 10
    expected = abs(near - gold) <= Fraction(tolerance)
    assert judge("numeric_answer", str(near), f"{base}e{exponent}", tolerance=float(tolerance)) == expected


@pytest.mark.parametrize("tolerance", [-1, float("inf"), float("nan"), "1"])
def test_a_bad_tolerance_is_refused(host, tolerance):
    with pytest.raises(ConfigError, match="tolerance"):
        host.load("builtin:numeric_answer", config={"tolerance": tolerance})


def test_gsm8k_gets_openais_labels(builtin, data):
    batch = columns_of(read_rows(data / "gsm8k.jsonl"))
    rewards = builtin("numeric_answer").score(batch).rewards
    assert rewards == batch["label"]
    assert sum(rewards) == 1028


@pytest.mark.parametrize(
    ("completion", "extracted"),
    [
        ("The answer is not 18.", None),
        ("It can't be 18.", None),
        ("So x is not equal to $18.", None),
        (r"So $x \neq 18$.", None),
        ("18 is not the answer.", None),
        ("It is 3, 4 or 18.", None),
        ("It is 17 or maybe 18.", None),
        ("It is 17 apples or 18 apples.", None),
        ("15, 16, 17, 18", None),
        ("The answer is 18, 19 or 20.", None),
        ("She has 18 and", None),
        ("So the total is 18 +", None),
        ("Then x = 18. Let me start again", None),
        ("Try n = 18 first. That fails.", None),
        ("The answer is 18. Wait, I miscounted.", None),
        ("That is 1080 minutes, or 18 hours.", "18"),
        ("On day 3, 18 remain.", "18"),
        ("He got 18 questions wrong.", "18"),
        ("She has 18 apples in all", "18"),
        ("**Answer:** Ann pays $18 for 4 tickets.", "18"),
        ("4 * 4.5 = 18\nAnswer: In 4 weeks Ann saves 18 dollars.", "18"),
        ("Final Answer: The cost of 4 tickets is 18 dollars over 2 days.", "18"),
        ("Answer: 18\n\nExplanation: she had 20 and lost 2.", "18"),
        ("The answer is 20 - 2 = 18.", "18"),
        ("The answer is:\n\n**18**\n\nIt took 3 steps.", "18"),
        ("Answer: She has 20 eggs.\nShe eats 2.\nSo she has 18.", "18"),
        ("Answer:\n1. She has 20 eggs.\n2. She eats 2, which leaves 18.", "18"),
        ("She needs **18** more stamps to reach 50.", "18"),
        ("She needs **$18**.\n\nCheck: 32 + 18 = 50.", "18"),
        ("First she has **20** eggs. She eats 2, which leaves 18.", "18"),
        ("**2. Subtract:** that leaves 18.", "18"),
        ("So **20** - 2 = 18", "18"),
        ("**Janet makes $18 per day.**\n\n(9 eggs at $2)", "18"),
        ("**Total: $18**\n\nCheck: 18/2 = 9", "18"),
        ("**Step 3** leaves 18.", "18"),
        ("**Answer:** The 3 friends each get 18 candies.", "18"),
        ("Answer: After selling 20 eggs she has 18 left.", "18"),
        ("Answer: 18 dollars (9 eggs × $2)", "18"),
        ("So she makes $18 every day. Hope this helps", "18"),
        ("- 20\n- 19\n- 18", None),
        ("It is between 17 and 18.", None),
    ],
)
def test_an_unmarked_answer(builtin, completion, extracted):
    scores = builtin("numeric_answer").score({"completion": [completion], "answer": ["18"]})
    assert (scores.columns["extracted"], scores.rewards) == ([extracted], [float(extracted is not None)])


MARKED = [
    r"\boxed{{{}}}",
    r"The answer is 7. So $\fbox{{{}}}$. The answer is 7.",
    r"\boxed{{7}} no wait \boxed{{{}}}",
    r"\boxed{{{0}}} or $\boxed{{{0}}}$",
    r"\boxed{{7}}, \boxed{{{}}}",
    r"$\boxed{{{}}}$ or maybe $x = \boxed{{7}}$",
    r"\boxed{{{}}} goes in \boxed{{\text{{ }}}}",
    r"\boxed{{{}}} or rather \boxed{{7",
    r"The answer is {}. \boxed{{}}",
    r"The answer is {}. <answer> </answer>",
    r"<answer>{}</answer> Answer: 7",
    r"<answer>\boxed{{{}}}</answer>",
    r"\boxed{{{}}} <answer>7",
    "\\boxed{{7}}\n#### {}",
    "So #### {}\nChecked 7 times",
    "#### {}\n\\boxed{{7}}",
    "#### 7. Add\n<answer>{}</answer>\n#### 7th step\nDone",
    "\\boxed{{{}}}\n#### 2024 update\nok",
    "#### 7 apples\nSo the answer is {}.",
    "So the answer is {}.",
    "So the answer is not {}.",
    "Answer: {}\nWait, no.",
    "The answer is 7 or {}.",
]
# To `math` a bare letter is a variable, and a division is work left undone. The rest are prose.
ONLY_NUMERIC = re.compile(
    r"\d ?[a-zA-Z](?![a-zA-Z])|\\text\{k\}|／|^0/|0\.25\}|=|approx|color|negative|minus|half|CO2|the total|千克"
)


@pytest.mark.parametrize("gold", [gold for gold in NUMBERS if gold not in ("30", "2.5")])
def test_math_agrees_on_marked_numbers(builtin, gold):
    forms = [form for form in NUMBERS[gold] if not ONLY_NUMERIC.search(form)]
    completions = [place.format(form) for form in forms for place in MARKED]
    for answer in (gold, "7"):
        batch = {"completion": completions, "answer": [answer] * len(completions)}
        numeric, math = (builtin(name).score(batch).rewards for name in ("numeric_answer", "math"))
        assert 0 < sum(numeric) < len(numeric)
        assert [(text, a) for text, a, b in zip(completions, numeric, math, strict=True) if a != b] == []
