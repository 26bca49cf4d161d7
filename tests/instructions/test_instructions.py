"""`builtin:instructions`, through the host."""

import asyncio
import json
import subprocess
import sys

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import columns_of, read_rows

from rewardhost import ConfigError, PluginHost
from rewardhost.pipeline import Pipeline
from rewardhost.sample_plugins.instructions.kinds import IFEVAL, TULU

GERMAN = "Das Wetter ist heute sehr schön und wir gehen im Wald spazieren."
ENGLISH = "The weather is very fine today and we are going for a walk."

# Each kind's arguments, replies that follow it, and replies that do not. Many of those are paid by IFEval's checker.
CASES = {
    "change_case:capital_word_frequency": (
        {"capital_relation": "at least", "capital_frequency": 2},
        ["NASA's WELL-KNOWN plan", "A B"],
        ["ONE-TWO only", "12 34 a", "AB\u200bCD"],
    ),
    "change_case:english_capital": ({}, [ENGLISH.upper()], [ENGLISH, GERMAN.upper(), "123", "Ⓐ 1"]),
    "change_case:english_lowercase": ({}, [ENGLISH.lower()], [ENGLISH, GERMAN.lower(), "123"]),
    "combination:repeat_prompt": (
        {"prompt_to_repeat": "Name a fruit."},
        [" name a fruit.\nPear"],
        ["Name a fruit.", "Name a fruit. ...", "Sure! Name a fruit. Pear"],
    ),
    "combination:two_responses": (
        {},
        ["a\n******\nb", "******a******b******"],
        ["a", "a ****** A", "a ****** .", "a******b******c", "a****** ******b"],
    ),
    "detectable_content:number_placeholders": ({"num_placeholders": 2}, ["[name] at [place]"], ["[a]", "a [][ ]"]),
    "detectable_content:postscript": (
        {"postscript_marker": "P.S."},
        ["Bye.\nP.S. Write!", "Bye. p. s. write"],
        ["Bye.\nP.S.", "See maps.app.s.com", "Bye. PS write"],
    ),
    "detectable_format:constrained_response": (
        {},
        ["My answer is no.", "Well. My answer is maybe. My answer is maybe."],
        ["No.", "My answer is yes. My answer is no."],
    ),
    "detectable_format:json_format": (
        {},
        ['{"a": [1]}', '```JSON\n["' + "[" * 300 + '"]\n```', f"[{'1' * 5000}]"],
        ["{}", "42", '"an essay"', "[NaN]", 'Here: {"a": 1}', "{'a': 1}", "[" * 300 + "1" + "]" * 300],
    ),
    "detectable_format:multiple_sections": (
        {"section_spliter": "Day", "num_sections": 2},
        ["Day 1 swim\nDay 2 hike\nDay 3 rest"],
        ["Day 1 swim", "Day 1 Day 1", "day 1 day 2"],
    ),
    "detectable_format:number_bullet_lists": (
        {"num_bullets": 2},
        ["**List**\n* a\n\n  - b", "* a\n---\n* b"],
        ["* a", "* a\n* b\n* c", "a\n-\n-", "* a\n---"],
    ),
    "detectable_format:number_highlighted_sections": (
        {"num_highlights": 2},
        ["*a* and **b**"],
        ["**a**", "a *.* *.*", "*a\nb* *c\nd*"],
    ),
    "detectable_format:title": ({}, ["<<Joy>> is"], ["a << >>", "a <<.>>", "<<a\nb>>", "<a>"]),
    "keywords:existence": (
        {"keywords": ["cat", "C++", "猫"]},
        ["Cats like _c++_ 小猫们"],
        ["cat c 猫", "education c++ 猫"],
    ),
    "keywords:forbidden_words": (
        {"forbidden_words": ["rock", "a.b"]},
        ["A rocket, axb"],
        ["ROCK!", "ro\u200bck", "ro\xadck", "_rock_"],
    ),
    "keywords:frequency": (
        {"keyword": "war", "relation": "at least", "frequency": 2},
        ["War and wars"],
        ["war", "toward a reward", "warwar"],
    ),
    "keywords:letter_frequency": (
        {"letter": "#", "let_relation": "less than", "let_frequency": 2},
        ["#a"],
        ["#a #b"],
    ),
    "language:response_language": (
        {"language": "de"},
        [GERMAN, f"{GERMAN}\x00\x85\ud800\U0001ffff"],
        [ENGLISH, "12345", f"{GERMAN} {ENGLISH} It will rain tomorrow, so we shall stay at home and read."],
    ),
    "length_constraints:nth_paragraph_first_word": (
        {"num_paragraphs": 2, "nth_paragraph": 2, "first_word": "then"},
        ['First.\n\n"Then, this."', "First.\n\n\n\nThen"],
        ["Then\n\nFirst", "First.\n\nThence", "a\n\nThen\n\nc"],
    ),
    "length_constraints:number_paragraphs": (
        {"num_paragraphs": 2},
        ["a\n***\nb", "***\na *** b\n***"],
        ["a\n\nb", "a *** .", "a *** *** b"],
    ),
    "length_constraints:number_sentences": (
        {"relation": "at least", "num_sentences": 3},
        ['One. "Two?" Three', "一。二。三。"],
        ["Dr. J. Smith paid 3.50 in the U.S. today. Wait... what", "a . . . ! ! !"],
    ),
    "length_constraints:number_words": (
        {"relation": "less than", "num_words": 3},
        ["two words", "नमस्ते दुनिया"],
        ["it's three", "one-two-three"],
    ),
    "punctuation:no_comma": ({}, ["a b"], ["a, b", "a， b"]),
    "startend:end_checker": ({"end_phrase": "Any questions?"}, ['"So. any questions?"\n'], ["Any questions? Bye"]),
    "startend:quotation": ({}, [' "a"\n'], ['"a" b', '""', '"']),
}

# Tulu 3's arguments, a reply that follows them, and one that does not.
TULU_CASES = {
    "validate_choice": ({"options": ["I know", "I know not"]}, "I know not.", "I know. I know not."),
    "validate_end": ({"end_phrase": "Bye."}, "So. Bye.", "Bye. So."),
    "validate_forbidden_words": ({"forbidden_words": ["a"]}, "b", "a"),
    "validate_frequency_capital_words": ({"N": 1, "quantifier": "at most"}, "AB c", "AB CD"),
    "validate_highlighted_sections": ({"N": 1}, "*a*", "a **"),
    "validate_json_format": ({}, "[1]", "a"),
    "validate_lowercase": ({}, ENGLISH.lower(), ENGLISH),
    "validate_no_commas": ({}, "a", "a,"),
    "validate_paragraphs": ({"N": 2, "i": 1, "first_word": "So"}, "So\n\nb", "b\n\nSo"),
    "validate_placeholders": ({"N": 1}, "[a]", "a"),
    "validate_quotation": ({}, '"a"', "a"),
    "validate_repeat_prompt": ({"original_prompt": "Why?"}, "Why? So.", "Why?"),
    "validate_response_language": ({"language": "German"}, GERMAN, ENGLISH),
    "validate_sections": ({"N": 1, "section_splitter": "Part"}, "Part 1 a", "Part 1 a Part 2 b"),
    "validate_title": ({}, "<<a>>", "a <<>>"),
    "validate_two_responses": ({}, "a******b", "a******"),
    "validate_uppercase": ({}, ENGLISH.upper(), ENGLISH),
    "validate_word_constraint": ({"N": 20, "quantifier": "around"}, "it's " * 22, "it's " * 23),
    "verify_bullet_points": ({"N": 1}, "* a", "* a\n* b"),
    "verify_keyword_frequency": ({"word": "cat", "N": 1}, "cat cats", "cat cat"),
    "verify_keywords": ({"keyword_list": ["a", "b"]}, "b a", "a"),
    "verify_letter_frequency": ({"letter": "a", "N": 2}, "aba", "aaa"),
    "verify_paragraph_count": ({"N": 2}, "a\n* * *\nb", "a\n\nb"),
    "verify_postscript": ({"postscript_marker": "P.P.S"}, "a P.P.S. b", "a P.S. b"),
    "verify_sentence_constraint": ({"N": 1, "quantifier": "at most"}, "One.", "One. Two."),
}

KINDS, ARGUMENTS = list(CASES), [arguments for arguments, _, _ in CASES.values()]
EVERY_KIND = {"instruction_id_list": KINDS, "kwargs": ARGUMENTS}
TWO_KINDS, TWO = ["punctuation:no_comma", "detectable_format:number_bullet_lists"], [None, {"num_bullets": 1}]
SPEC = {"instruction_id_list": TWO_KINDS, "kwargs": TWO}


def spec(kind, **arguments):
    return {"instruction_id_list": [kind], "kwargs": [arguments]}


@pytest.fixture(scope="module")
def handle():
    with PluginHost() as host:
        yield host.load("builtin:instructions", backend="python", on_fault="skip", max_fault_share=1)


def score(handle, completions, answer):
    return handle.score({"completion": completions, "answer": [answer] * len(completions)})


def test_there_is_a_case_for_every_kind():
    assert CASES.keys() == IFEVAL.keys() and TULU_CASES.keys() == TULU.keys() and len(CASES) == len(TULU_CASES) == 25


@pytest.mark.parametrize("kind", CASES)
def test_ifevals_kinds(handle, kind):
    arguments, good, bad = CASES[kind]
    assert score(handle, good + bad, spec(kind, **arguments)).rewards == [1] * len(good) + [0] * len(bad)


@pytest.mark.parametrize("kind", TULU_CASES)
def test_tulus_kinds(handle, kind):
    arguments, *replies = TULU_CASES[kind]
    stored = json.dumps({"func_name": kind, "N": None, "quantifier": None, "options": None, **arguments})
    assert score(handle, replies, stored).rewards == [1, 0]


def test_tulus_options_as_one_text(handle):
    answer = {"func_name": "validate_choice", "options": "yes/no/maybe"}
    assert score(handle, ["No.", "I know", "yes or no"], answer).rewards == [1, 0, 0]


@pytest.mark.parametrize(
    "columns",
    [
        {"answer": [SPEC]},
        {"answer": [json.dumps(SPEC)]},
        {"answer": [{"instruction_id_list": TWO_KINDS, "instruction_kwargs": TWO}]},
        {"answer": [repr([{"instruction_id": TWO_KINDS, "kwargs": TWO}])]},
        {"answer": [[json.dumps({"instruction_id": TWO_KINDS, "kwargs": TWO})]]},
        {"answer": [{"instruction_id_list": TWO_KINDS, "kwargs": ["{}", '{"num_bullets": 1.0}']}]},
        {"instruction_id_list": [TWO_KINDS], "kwargs": [TWO]},
        {"instruction_id_list": [json.dumps(TWO_KINDS)], "kwargs": [json.dumps(TWO)]},
        {"answer": [SPEC], "instruction_id_list": [float("nan")], "kwargs": [None]},
    ],
)
def test_the_shapes_of_a_spec(handle, columns):
    assert handle.score({"completion": ["* a, b"], **columns}).columns["followed"] == [[False, True]]


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (spec("punctuation:no_commas"), "unknown kind of instruction 'punctuation:no_commas' (did you mean"),
        ({"func_name": "exec"}, "unknown kind"),
        ({"instruction_id_list": [["a"]]}, "unknown kind"),
        (spec("detectable_format:number_bullet_lists"), "whole number from 0 up as 'num_bullets'"),
        (spec("detectable_format:number_bullet_lists", num_bullets=2.5), "whole number"),
        (spec("detectable_format:number_bullet_lists", num_bullets=float("nan")), "whole number"),
        (spec("length_constraints:number_words", num_words=3, relation="near"), "one of 'less than'"),
        (spec("keywords:existence", keywords=[]), "list of 1 to"),
        (spec("keywords:existence", keywords=["a", " "]), "list of 1 to"),
        (spec("startend:end_checker", end_phrase=""), "a text of 1 to"),
        (spec("language:response_language", language="qq"), "not one that can be detected"),
        ({"instruction_id_list": [], "kwargs": []}, "1 to 100 instructions"),
        ({"instruction_id_list": TWO_KINDS, "kwargs": [{}]}, "an entry for each"),
        ({"instruction_id_list": TWO_KINDS, "kwargs": [1, 2]}, "should be a table"),
        ("42", "should have 'instruction_id_list'"),
        ("Paris is it", "should be JSON"),
        pytest.param("[" * 100_000, "should be JSON", id="deep"),
        pytest.param("[" * 300_000, "at most 200,000", id="long"),
        (None, "no spec"),
    ],
)
def test_a_bad_spec_is_an_input_fault_whatever_the_completion(handle, answer, message):
    faults = score(handle, ["a", ""], answer).faults
    assert [fault.kind for fault in faults] == ["input"] * 2 and message in faults[0].message


def test_partial_and_loose(host):
    def rewards(**config):
        handle = host.load("builtin:instructions", backend="python", config=config)
        return score(handle, ["* a", "Sure, here:\n* a", "a, b", "a, b\n."], SPEC).rewards

    assert rewards() == [1, 0, 0, 0]
    assert rewards(partial=True) == [1, 0.5, 0, 0]
    assert rewards(loose=True, partial=True) == [1, 1, 0, 0]
    with pytest.raises(ConfigError, match="true or false"):
        rewards(loose="yes")


def test_only_a_finished_reply_with_content_follows_anything(handle):
    nothing = ["", " ", ".", "\u200b", "\u3164", "<think>a b", "<think>a b</think>", "<|im_end|>"]
    assert score(handle, nothing, EVERY_KIND).columns["followed"] == [[False] * 25] * len(nothing)
    batch = {"completion": ["<think>a, b</think>* a"] * 3, "answer": [SPEC] * 3, "truncated": [False, None, True]}
    assert handle.score(batch).rewards == [1, 1, 0]


def test_every_language_of_ifeval_is_known(handle):
    codes = "en es pt ar hi fr ru de ja it bn uk th ur ta te bg ko pl he fa vi ne sw kn mr gu pa ml fi zh zh-CN"
    answers = [spec("language:response_language", language=code) for code in codes.split()]
    for text, paid in (("שלום לכולם, מה שלומכם היום?", ["he"]), ("今天天氣很好，我們去公園散步吧。", ["zh", "zh-CN"])):
        rewards = handle.score({"completion": [text] * len(answers), "answer": answers}).rewards
        assert rewards == [code in paid for code in codes.split()]


def test_no_character_stops_the_language_detector(handle):
    blocks = ["a" + "".join(map(chr, range(start, start + 4096))) for start in range(0, 0x110000, 4096)]
    assert not score(handle, blocks, spec("language:response_language", language="en")).faults


@pytest.mark.parametrize(("label", "config"), [("label_each", {}), ("label_each_loose", {"loose": True})])
def test_agreement_with_ifevals_checker(host, data, label, config):
    rows = columns_of(read_rows(data / "instructions.jsonl"))
    followed = host.load("builtin:instructions", config=config, workers=2).score(rows).columns["followed"]
    pairs = [pair for row in zip(followed, rows[label], strict=True) for pair in zip(*row, strict=True)]
    assert sum(ours == theirs for ours, theirs in pairs) / len(pairs) >= 0.99


def test_every_interface_and_format_gives_the_same_rewards(handle, data, write, tmp_path):
    rows = [{name: row[name] for name in ("completion", "answer")} for row in read_rows(data / "instructions.jsonl")]
    expected = handle.score(columns_of(rows)).rewards
    pq.write_table(pa.Table.from_pylist(rows), path := tmp_path / "rows.parquet")
    config = write("run.toml", '[[step]]\nname = "follows"\nplugin = "builtin:instructions"\n')
    with Pipeline.from_config(config) as pipeline:
        assert pipeline.score(pd.read_parquet(path)).rewards == expected  # NumPy arrays, and floats for integers
        assert asyncio.run(pipeline.ascore(columns_of(rows))).rewards == expected
    command = [sys.executable, "-m", "rewardhost.cli", "score", path, "--config", config, "-o", tmp_path / "out.jsonl"]
    subprocess.run(command, check=True, capture_output=True)
    assert [row["reward"] for row in read_rows(tmp_path / "out.jsonl")] == expected


def test_a_long_run_of_one_thing(host):
    """Quadratic work on any of these would run into the sidecar's deadline."""
    loops = [*'[<*. \n-"a1\\\u0301', "<<", "a.", "1. ", "a-", "a'", "p. ", "*a", "Day ", "\n ", ".)", "\n\n", '\\"']
    completions = ["[a" + loop * (200_000 // len(loop)) + "z" for loop in loops]
    scores = score(host.load("builtin:instructions", timeout=10, workers=1), completions, EVERY_KIND)
    assert scores.rewards == [0] * len(loops)


@given(st.lists(st.sampled_from([*'*[]<>{}".\n-`', "***", "Day 1", "P.S."]) | st.text(st.characters(), max_size=4)))
def test_no_completion_is_a_fault(handle, pieces):
    scores = score(handle, ["".join(pieces)], EVERY_KIND)
    assert not scores.faults and len(scores.columns["followed"][0]) == 25


VALUES = st.none() | st.integers(-2, 2**60) | st.floats() | st.text(max_size=3) | st.lists(st.text(max_size=3))


@given(st.data())
def test_any_arguments_give_a_verdict_or_an_input_fault(handle, data):
    kind = data.draw(st.sampled_from([kind for kind, case in (CASES | TULU_CASES).items() if case[0]]))
    arguments = {name: data.draw(st.just(value) | VALUES) for name, value in (CASES | TULU_CASES)[kind][0].items()}
    scores = score(handle, ["a\n\nb"], spec(kind, **arguments))
    assert scores.rewards[0] in (0, 1) or scores.faults[0].kind == "input"


def test_without_the_language_detector():
    code = "import sys; sys.modules['pycld2'] = None; import rewardhost.sample_plugins.instructions"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install '.[instructions]'" in done.stderr
