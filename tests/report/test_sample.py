"""The rows that the page holds."""

from collections import Counter

import pytest

from rewardhost.insight.replies import Reply, characters, split_reply

CALL = {"role": "assistant", "content": None, "tool_calls": [{"name": "add"}]}


def test_the_sample_is_bounded_and_has_the_rare_rows_in_whole_groups(report, scored):
    rows = [
        scored({"solved": row % 2, "style": 0}, group=row // 4, training_step=row // 400, completion=f"reply {row + 1}")
        for row in range(40_000)
    ]
    rows[12_344] |= {"reward": 2, "style": 2}
    rows[33_333] |= {"reward": None, "fault": {"step": "style", "kind": "crashed", "message": "SIGSEGV"}}
    page = report(rows)
    assert page.summary["rows"] == 40_000 and len(page.rows) <= 8100
    assert f"the text of a sample of {len(page.rows):,}" in page.printed
    assert all(row["text"] == f"reply {row['place']}" for row in page.rows)
    assert [row["place"] for row in page.selected(inverted="wrong above right")] == [12_345, 12_346, 12_347, 12_348]
    assert [row["place"] for row in page.selected(faulted="any fault")] == [33_334]
    assert set(Counter(row["group"] for row in page.rows).values()) == {4}


def test_long_rows_leave_the_page_small_and_every_figure_with_a_row(report, scored):
    text = "start " + "<" * 9000 + " end"  # each takes six bytes in the page
    rows = [scored({"solved": row % 2}, group=row // 8, training_step=row // 8, completion=text) for row in range(1600)]
    page = report(rows)
    assert page.path.stat().st_size < 20e6
    assert all(row["text"].startswith("start") and row["text"].endswith("end") for row in page.rows)
    assert all("characters are left out" in row["text"] for row in page.rows)
    for key, facet in page.figures["facets"].items():
        assert all(
            page.selected(**{key: value}) for value, rows in zip(facet["values"], facet["rows"], strict=True) if rows
        )


def test_a_column_of_many_values_ends_in_one_part_for_the_rest(report, scored):
    rows = [scored({"solved": 1}, id=row) for row in [*range(300), 299]]
    values = report(rows, "--by", "id").summary["by"]["values"]
    assert [(part["value"], part["rows"]) for part in values[::100]] == [("299", 2), ("(200 more)", 200)]


@pytest.mark.parametrize(
    ("completion", "prompt", "expected"),
    [
        ("4", None, ("", "", "4")),
        ("<think>4?</think>\n4<|im_end|>", None, ("", "<think>4?</think>\n", "4<|im_end|>")),
        ("Hm.</think>4", None, ("", "Hm.</think>", "4")),
        ("<think>Hm", None, ("", "<think>Hm", "")),
        ("Hm", "2 + 2? <think>\n", ("", "Hm", "")),
        ([{"role": "assistant", "content": "4", "reasoning_content": "Hm."}], None, ("", "Hm.", "4")),
        ([CALL, {"role": "assistant", "content": "4"}], None, ('[assistant]\n[{"name":"add"}]', "", "4")),
        ({"tokens": [1]}, None, ("", "", '{"tokens":[1]}')),
    ],
)
def test_thinking_is_told_from_the_reply(completion, prompt, expected):
    assert split_reply(completion, prompt) == Reply(*expected)


def test_only_what_the_model_wrote_has_length():
    chat = [CALL, {"role": "tool", "content": "long"}, {"role": "assistant", "content": "4", "reasoning": "Hm."}]
    assert [characters(completion) for completion in (chat, "four", None, [1])] == [4, 4, None, None]
