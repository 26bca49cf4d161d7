"""The figures, against the same worked out one group at a time."""

import random
import statistics
from collections import Counter, defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rewardhost.insight.partition import Partition
from rewardhost.insight.roles import checkers, fitted_weights

WEIGHTS = {"style": 0.7, "solved": 1, "padding": -0.002}


def split_by(rows, name):
    parts = defaultdict(list)
    for row in rows:
        parts[row[name]].append(row)
    return parts


def test_a_small_penalty_hides_flat_groups_and_teaches_brevity(math_groups):
    _, page = math_groups
    math, repetition = (step["groups"] for step in page.summary["steps"].values())
    assert (page.summary["groups"]["all_equal"], math["all_equal"]) == (0, 89)
    assert (math["decided"], repetition["decided"]) == (11, 89)
    assert page.figures["weights"] == {"math": 1, "repetition": 0.05}
    assert page.findings[:2] == [
        "89 of 100 groups would be flat but for `repetition`",
        "`repetition` teaches the model to write shorter replies",
    ]
    assert page.findings[0] in page.printed


def test_the_terminal_and_the_page_have_the_same_figures(math_groups):
    def flat(value, path=""):
        if isinstance(value, dict | list):
            items = value.items() if isinstance(value, dict) else enumerate(value)
            return {key: leaf for name, item in items for key, leaf in flat(item, f"{path}.{name}").items()}
        return {} if path.endswith("seconds") else {path: value}

    summary, page = math_groups
    assert flat(page.summary) == pytest.approx(flat(summary))


def test_each_figure_selects_as_many_rows_as_it_counts(math_groups):
    _, page = math_groups
    for name, section in {"reward": page.summary, **page.summary["steps"]}.items():
        assert page.figures["facets"][f"reward:{name}"]["rows"] == [*(bar["rows"] for bar in section["histogram"]), 0]
    paid = page.selected(**{"label:math": "false positive"})
    assert [row["place"] for row in paid] == page.summary["steps"]["math"]["labels"]["false_positive_lines"] != []


def test_a_shuffled_run_with_faults(report, scored):
    draw, rows = random.Random(0), []
    for group in range(300):
        about = {"group": f"g{group}", "training_step": group % 7, "data_source": draw.choice("abc")}
        chance = draw.choice([0, 0.5, 1])
        for _ in range(draw.randint(1, 7)):
            length = draw.randint(5, 400)
            steps = {"style": draw.random(), "solved": float(draw.random() < chance), "padding": length}
            fault = {"step": "style", "kind": "timeout", "message": "slow"} if draw.random() < 0.05 else None
            rows.append(scored(steps, WEIGHTS, fault=fault, completion_length=length, truncated=length > 350, **about))
    draw.shuffle(rows)
    page = report(rows, "--correct", "solved")

    counts, deciders, correlations = Counter(), Counter(), []
    for group in split_by([row for row in rows if not row["fault"]], "group").values():
        totals, lengths = ([row[name] for row in group] for name in ("reward", "completion_length"))
        rights, wrongs = ([row["reward"] for row in group if row["solved"] == verdict] for verdict in (1, 0))
        counts.update(["count", "mixed" if rights and wrongs else "all_right" if rights else "all_wrong"])
        counts["inverted"] += bool(rights and wrongs and max(wrongs) > min(rights))
        counts["all_equal"] += len(group) == 1
        if len(group) > 1:
            counts["hidden_flat"] += not (rights and wrongs)
            shares = {n: w * statistics.covariance([row[n] for row in group], totals) for n, w in WEIGHTS.items()}
            deciders[max(shares, key=shares.get)] += 1
            correlations += [statistics.correlation(totals, lengths)] if len(set(lengths)) > 1 else []
    groups = page.summary["groups"]
    assert {key: groups[key] for key in counts} == counts and all(counts.values())
    assert {name: step["groups"]["decided"] for name, step in page.summary["steps"].items()} == deciders
    assert groups["length_correlation"] == pytest.approx(statistics.mean(correlations))
    assert page.figures["weights"] == WEIGHTS
    assert page.summary["length"]["unit"] == "tokens"

    breakdowns = [("training_step", point["step"], point) for point in page.figures["training"]["points"]]
    breakdowns += [("data_source", part["value"], part) for part in page.summary["by"]["values"]]
    assert len(breakdowns) == 10
    for column, value, figures in breakdowns:
        part = split_by(rows, column)[value]
        sound = [row for row in part if not row["fault"]]
        assert (figures["rows"], figures["faulted"]) == (len(part), len(part) - len(sound))
        assert figures["groups"]["count"] == len(split_by(sound, "group"))
        assert figures["mean"] == pytest.approx(statistics.mean(row["reward"] for row in sound))
        found = figures["steps"]["style"], figures["length"], figures["truncated_share"]
        names = "style", "completion_length", "truncated"
        assert found == pytest.approx([statistics.mean(row[name] for row in part) for name in names])

    group = max(split_by(page.rows, "group").values(), key=len)
    rewards = [row["reward"] for row in group if row["reward"] is not None]
    advantages = [(reward - statistics.mean(rewards)) / statistics.stdev(rewards) for reward in rewards]
    assert [row["advantage"] for row in group if row["reward"] is not None] == pytest.approx(advantages)


def test_the_step_that_lifts_a_wrong_reply_need_not_be_the_one_that_decides(report, scored):
    pairs = [(1, 0.5)] * 3 + [(0, 0.5)] * 3 + [(1, 0), (0, 1.2)]
    page = report([scored({"solved": solved, "style": style}, prompt="p") for solved, style in pairs])
    solved, style = (step["groups"] for step in page.summary["steps"].values())
    assert (solved["decided"], solved["inverted"], style["inverted"]) == (1, 0, 1)
    assert [row["place"] for row in page.selected(upset="outranks a right reply")] == [8]
    assert [row["place"] for row in page.selected(upset="outranked by a wrong reply")] == [7]
    assert page.findings[0] == "A wrong reply outranks a right one in 1 of 1 mixed group"


def test_a_prompt_that_comes_round_again_is_another_group(report, scored):
    rows = [scored({"solved": step}, prompt="p", training_step=step) for step in (0, 1, 0.0, 1)]
    groups = report(rows).summary["groups"]
    assert (groups["count"], groups["flat"]) == (2, {"all_right": 1, "mixed": 0, "all_wrong": 1})


def test_rounding_ranks_nothing(report):
    assert (
        report([{"prompt": "p", "reward": reward} for reward in (0.3, 0.1 + 0.2)]).summary["groups"]["all_equal"] == 1
    )


def test_a_long_run_has_several_steps_to_a_point(report, scored):
    training = report([scored({"solved": step % 2}, training_step=10 * step) for step in range(1001)]).figures[
        "training"
    ]
    assert [point["name"] for point in training["points"][::200]] == ["0 to 40", "10000"]
    assert sum(point["rows"] for point in training["points"]) == training["steps"] == 1001


def test_a_reward_that_rises_while_no_more_is_solved(report, scored):
    rows = [
        scored(
            {"solved": row % 2, "style": step / 10}, training_step=step, completion="x" * (step + 1), truncated=not row
        )
        for step in range(10)
        for row in range(100)
    ]
    assert report(rows).findings == [
        "The reward is rising, but no more replies are right",
        "Replies are getting longer",
    ]


def test_a_sound_run_raises_no_alarm(report, scored):
    draw = random.Random(1)
    rows = [
        scored(
            {"solved": draw.randrange(2)},
            prompt=str(row // 8),
            completion="x" * draw.randrange(99),
            training_step=row // 80,
        )
        for row in range(1600)
    ]
    assert report(rows).printed.startswith("Nothing stands out.")


@pytest.mark.parametrize(
    ("steps", "weights", "expected"),
    [
        ({"format": [1, 1], "accuracy": [0, 1]}, [1, 1], ["accuracy"]),
        ({"think_format": [1, 0], "math": [0, 0]}, [1, 0], ["math"]),
        ({"a": [1, 1], "b": [0, 1]}, [0.1, 0.9], ["b"]),
        ({"a": [-5, 0], "b": [0, 0]}, [1, 1], ["b"]),
        ({"math": [1, None], "code": [None, 1], "judge": [0.5, 0.5]}, [1, 1, 1], ["math", "code"]),
        ({"model": [-3, 2, 9], "tests": [0, 1, 1]}, [1, 1], ["tests"]),
        ({"never": [None, None]}, [1], []),
    ],
)
def test_the_steps_that_check_answers_are_guessed(steps, weights, expected):
    columns = {name: np.array(rewards, float) for name, rewards in steps.items()}
    assert checkers(columns, dict(zip(steps, weights, strict=True))) == expected


def test_weights_are_found_at_any_scale_and_where_steps_are_gated():
    draw = np.random.default_rng(0)
    steps = {name: draw.random(100_000) * scale for name, scale in [("a", 1), ("b", 1e5), ("c", 1e-4), ("watch", 1)]}
    steps["a"][::3] = np.nan
    total = np.nan_to_num(steps["a"]) - 1e-7 * steps["b"] + 3 * steps["c"]
    total[:70_000] = np.nan
    assert fitted_weights(total, steps) == {"a": 1, "b": -1e-7, "c": 3, "watch": 0}


@given(st.lists(st.tuples(st.integers(0, 3), st.none() | st.integers(-2, 2))))
def test_ranks(rows):
    def rank(key, value):
        others = [other for own, other in rows if own == key and other is not None]
        return sum(other < value for other in others) + (others.count(value) - 1) / 2

    parts = Partition.of_keys(np.array([key for key, _ in rows], np.uint64))
    expected = [rank(key, value) if key and value is not None else np.nan for key, value in rows]
    np.testing.assert_array_equal(parts.ranks(np.array([value for _, value in rows], float)), expected)
