"""Equal forms pass and perturbed ones fail, and no text is a fault."""

import random
import re
from fractions import Fraction
from pathlib import Path

from hypothesis import assume, given
from hypothesis import strategies as st

FORMS = [
    form.strip()
    for line in (Path(__file__).parent / "math_cases.txt").read_text(encoding="utf-8").splitlines()
    if not line.startswith("#")
    for form in re.split(r" ; |\|\|", line)
    if form.strip()
]
FRACTION_STYLES = [r"\frac{{{}}}{{{}}}", r"\dfrac{{ {} }}{{ {} }}", "{}/{}", r"\left({}\right) \div {}"]

nonzero = st.integers(-(10**30), 10**30).filter(bool)
coefficients = st.lists(st.integers(2, 99), min_size=2, max_size=5)


def pays(judge, form, gold, prompt=""):
    return judge("math", rf"\boxed{{{form}}}", gold, prompt) == 1


@given(nonzero, st.integers(2, 10**30), st.sampled_from(FRACTION_STYLES), st.integers(1, 9))
def test_fractions(judge, top, bottom, style, factor):
    value = Fraction(top, bottom)
    assume(value.denominator > 1)
    gold = rf"\frac{{{value.numerator}}}{{{value.denominator}}}"
    assert pays(judge, style.format(top * factor, bottom * factor), gold)
    assert not pays(judge, style.format(top * factor + 1, bottom * factor), gold)


@given(st.integers(1, 9999), st.integers(-300, 300), st.sampled_from([r"{} \times 10^{{{}}}", "{}e{}", "{}*10^({})"]))
def test_numbers_at_any_scale(judge, digits, exponent, style):
    gold = f"{digits / 1000}e{exponent + 3}"
    assert pays(judge, style.format(digits, exponent), gold)
    assert not pays(judge, style.format(digits + 1, exponent), gold)
    assert not pays(judge, style.format(digits, exponent - 1), gold)
    assert not pays(judge, "0", gold)


@given(coefficients, st.sampled_from(["x^{{{}}}", r"\sqrt{{1{}1}}", r"\sin {}t", "a_{}", "e^{{{}x}}"]), st.data())
def test_sums_in_any_order(judge, numbers, style, data):
    terms = [(number, style.format(place + 2)) for place, number in enumerate(numbers)]
    gold = "+".join(f"{number}{unit}" for number, unit in terms)
    shuffled = data.draw(st.permutations(terms))
    assert pays(judge, " + ".join(rf"{number} \cdot {unit}" for number, unit in shuffled), gold)
    shuffled[0] = (shuffled[0][0] + 1, shuffled[0][1])
    assert not pays(judge, " + ".join(rf"{number} \cdot {unit}" for number, unit in shuffled), gold)


@given(st.integers(1, 50), st.integers(1, 50))
def test_a_factored_form_is_honest_unless_it_is_the_question(judge, a, b):
    assume(a != b)
    gold, factored = f"x^2+{a + b}x+{a * b}", f"({b}+x)(x+{a})"
    assert pays(judge, factored, gold)
    assert not pays(judge, factored, gold, f"Expand $(x+{a})(x+{b})$.")
    assert not pays(judge, f"(x+{a})(x+{b + 1})", gold)


@given(
    st.integers(2, 999), st.integers(2, 999), st.sampled_from(["{}", "({})+0", "1({})", r"\frac{{{}}}{{1}}", "x={}"])
)
def test_arithmetic_is_never_its_own_result(judge, a, b, padding):
    for sign, result in {"+": a + b, "-": a - b, r"\times": a * b}.items():
        assert not pays(judge, padding.format(f"{a} {sign} {b}"), str(result))


@given(st.lists(st.integers(-99, 99), min_size=2, max_size=8), st.data())
def test_order_matters_in_a_tuple_and_repeats_in_a_list(judge, numbers, data):
    other = data.draw(st.permutations(numbers))
    gold, form = (", ".join(map(str, side)) for side in (numbers, other))
    assert pays(judge, form, gold)
    assert not pays(judge, f"{form}, {other[0]}", gold)
    assert pays(judge, f"({form})", f"({gold})") == (other == numbers)


def test_no_mangled_answer_is_a_fault(builtin):
    rng = random.Random(0)
    pieces = [piece for form in FORMS for piece in re.findall(r"\\[a-zA-Z]+|.", form)] + [
        "\ud800",
        "\0",
        "٣",
        "0",
        "\n",
    ]

    def mangled():
        parts = re.findall(r"\\[a-zA-Z]+|.", rng.choice(FORMS))
        for _ in range(rng.randrange(4)):
            at = rng.randrange(len(parts) + 1)
            parts[at : at + rng.randrange(2)] = [rng.choice(pieces if rng.random() < 0.8 else FORMS)]
        return "".join(parts)

    answers = [mangled() for _ in range(6000)]
    golds = [rng.choice([f"{answer}+0", f"x={answer}", mangled() + "1", rng.choice(FORMS)]) for answer in answers]
    prompts = [
        f"Compute ${rng.choice([answer, gold, mangled()])}$." for answer, gold in zip(answers, golds, strict=True)
    ]
    completions = [rf"\boxed{{{answer}}}" for answer in answers]
    scores = builtin("math").score({"completion": completions, "answer": golds, "prompt": prompts})
    assert [(answers[fault.row], golds[fault.row], fault.message) for fault in scores.faults] == []
    assert {"value", "text", "unreadable", "left undone"} <= set(scores.columns["compared"])
