"""rouge_l, token_f1 and repetition, each beside a plain statement of its rule."""

import re
import string
import sys
import unicodedata
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rouge_score.rouge_scorer import RougeScorer
from support import ROOT, columns_of, read_rows

from rewardhost import ConfigError
from rewardhost.c_plugins import _make_unicode

ASCII = [
    "a",
    "An",
    "THE",
    "cat",
    "b",
    "42",
    "x" * 15,
    "x" * 16,
    "x" * 17,
    "x" * 40,
    "x" * 39 + "y",
    *" \t\n\x1f\0.,'-_",
]
OTHER = [*"éÉΣσςİßǅ—’“\xa0\u2003\u0301雨🙂\ud9ab²", "ΟΔΟΣ"]
ROUGE = RougeScorer(["rougeL"])


def texts(pieces, most=40):
    return st.lists(st.sampled_from([*pieces, *[" "] * (len(pieces) // 2)]), max_size=most).map("".join)


def squad_tokens(text):
    text = "".join(character for character in text.lower() if character not in string.punctuation)
    return re.sub(r"\b(?:an?|the)\b", " ", text).split()


def squad_f1(completion, reference):
    given, gold = squad_tokens(completion), squad_tokens(reference)
    shared = (Counter(given) & Counter(gold)).total()
    return shared and 2 * shared / (len(given) + len(gold))


def repeated_share(text, n):
    words = text.lower().split()
    grams = [tuple(words[at : at + n]) for at in range(len(words) - n + 1)]
    return 1 - len(set(grams)) / len(grams) if grams else 0


@given(texts(ASCII), texts(ASCII))
def test_rouge_l_equals_rouge_score(judge, completion, answer):
    answer += "."
    assert judge("rouge_l", completion, answer) == ROUGE.score(answer, completion)["rougeL"].fmeasure


@given(st.randoms(use_true_random=True), st.integers(60, 200), st.integers(60, 200), st.integers(2, 26))
def test_rouge_l_carries_across_machine_words(judge, random, given_count, gold_count, letters):
    given, gold = (" ".join(random.choices(string.ascii_lowercase[:letters], k=k)) for k in (given_count, gold_count))
    assert judge("rouge_l", given, gold) == ROUGE.score(gold, given)["rougeL"].fmeasure


def test_real_summaries(builtin, data):
    rows = read_rows(data / "summaries.jsonl")
    expected = [squad_f1(row["completion"], row["answer"]) for row in rows]
    assert builtin("token_f1").score(columns_of(rows)).rewards == pytest.approx(expected)
    rows = [row for row in rows if (row["completion"] + row["answer"]).isascii()]
    expected = [ROUGE.score(row["answer"], row["completion"])["rougeL"].fmeasure for row in rows]
    assert builtin("rouge_l").score(columns_of(rows)).rewards == expected


@pytest.mark.parametrize(
    ("completion", "answer", "expected"),
    [
        ("ΟΔΟΣ, STRASSE; ÉTÉ", "οδος straße été", 1),
        ("cafe", "café", 0),
        ("cafe\u0301", "CAFÉ", 1),
        ("नमस्ते दुनिया", "नमस्ते", 2 / 3),
        ("مرحبا، بالعالم", "مرحبا", 2 / 3),
        ("用GPT写了3行。", "用 gpt 写 了 3 行", 1),
        ("ありがとう", "ありかとう", 0.8),
        ("か\u3099き", "がき", 1),
        ("안녕하세요", "안녕", 4 / 7),
        ("𠀀𠀁", "𠀁", 2 / 3),
        ("yes—no ❤\ufe0f", "yes no", 1),
    ],
)
def test_rouge_l_in_other_scripts(judge, completion, answer, expected):
    assert judge("rouge_l", completion, answer) == pytest.approx(expected)


@given(texts(ASCII + OTHER), st.lists(texts(ASCII + OTHER).filter(squad_tokens), min_size=1, max_size=3))
def test_token_f1_equals_squads(judge, completion, references):
    expected = [squad_f1(completion, reference) for reference in references]
    assert judge("token_f1", completion, references) == pytest.approx(max(expected))
    assert judge("token_f1", completion, references[0]) == pytest.approx(expected[0])


def test_a_reference_of_which_squad_leaves_nothing(judge):
    assert [judge("token_f1", completion, "A") for completion in ("a.", "A", "", "the", "B")] == [1, 1, 0, 0, 0]


def test_an_empty_gold_answer_is_a_fault(judge):
    assert judge("rouge_l", "a", " ") == "input"
    assert [judge("token_f1", "b", gold) for gold in (" ", [], ["", " "], ["", "b"])] == ["input"] * 3 + [1]


@given(texts(ASCII + OTHER), st.integers(1, 4), st.sampled_from([1, 2, 3, 4, 5, 7, 16, 17, 23]))
def test_repetition_equals_counting_tuples(judge, text, times, n):
    text = text * times + text[::-1]
    assert judge("repetition", text, n=n) == -repeated_share(text, n)


def test_repetition_on_real_traces(builtin, data):
    completions = columns_of(read_rows(data / "math_base.jsonl"))["completion"]
    expected = [-repeated_share(completion, 3) for completion in completions]
    assert builtin("repetition").score({"completion": completions}).rewards == expected


def test_repetition_by_letters_sees_a_loop_without_spaces(judge):
    assert judge("repetition", "下雨了。" * 4) == 0
    assert judge("repetition", "下雨了。" * 4, words="letters") == pytest.approx(-0.7)


@pytest.mark.parametrize("config", [{"n": 0}, {"n": 2.5}, {"n": "3"}, {"words": "bytes"}])
def test_bad_options_are_refused(host, config):
    with pytest.raises(ConfigError, match=f"'{next(iter(config))}'"):
        host.load("builtin:repetition", config=config)


def test_every_cased_letter_is_lowered_and_folded_as_in_python(builtin):
    # Unicode 3.2 is in every Python, and later versions add letters but never change a pair.
    old = [c for c in map(chr, range(0x20000)) if unicodedata.ucd_3_2_0.category(c) in ("Lu", "Lt", "Ll")]
    words = [f"x{c}x" for c in old]
    for name, change in (("token_f1", str.lower), ("rouge_l", str.casefold)):
        assert set(builtin(name).score({"completion": words, "answer": list(map(change, words))}).rewards) == {1}


@pytest.mark.heavy
def test_the_unicode_table_is_what_its_script_writes():
    table = (ROOT / "c_plugins" / "_unicode_data.h").read_text()
    if f"Unicode {unicodedata.unidata_version}," not in table:
        pytest.skip(f"Python {sys.version.split()[0]} has another version of Unicode")
    assert table == _make_unicode.header()


@pytest.mark.parametrize("backend", ["c", "python"])
def test_exact_match_with_squads_normalisation(builtin, backend):
    pairs = {
        ("The Eiffel  Tower!", "eiffel tower"): 1,
        ("U.S.", "us"): 1,
        ("an ÉCLAIR", "éclair"): 1,
        ("tower eiffel", "eiffel tower"): 0,
        ("eiffel tower paris", "eiffel tower"): 0,
        ("eiffel", "eiffel tower"): 0,
        ("a.", "A"): 1,
        ("", "A"): 0,
        ("the", "A"): 0,
    }
    completions, answers = map(list, zip(*pairs, strict=True))
    handle = builtin("exact_match", backend, normalize="squad")
    assert handle.score({"completion": completions, "answer": answers}).rewards == list(pairs.values())


@given(
    st.lists(
        st.lists(st.sampled_from(["a", "The", " ", ".", "—", "é", "É", "x", "\n"]), max_size=4).map("".join),
        min_size=2,
        max_size=2,
    )
)
def test_both_exact_matches_agree(builtin, texts):
    batch = {"completion": texts[:1], "answer": texts[1:]}
    in_c, in_python = (builtin("exact_match", backend, normalize="squad").score(batch) for backend in ("c", "python"))
    assert in_c.rewards == in_python.rewards


def test_token_f1_by_letters(judge):
    assert judge("token_f1", "东京塔。", "东京") == 0
    assert judge("token_f1", "东京塔。", "东京", words="letters") == pytest.approx(0.8)
    assert judge("token_f1", "The タワー", ["x", "タワー"], words="letters") == 1
