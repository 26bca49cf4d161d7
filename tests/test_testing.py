"""rewardhost.testing, on real plugins that go wrong in the ways that it should find."""

import pytest

from rewardhost import ConfigError, LoadError, SchemaMismatch
from rewardhost.testing import assert_sound, check_plugin


@pytest.fixture
def per_row(write):
    def per_row(*body, parameters="completion: str, answer: str"):
        head = "import itertools, os, sys, time\nfrom rewardhost import BadInput, reward\ncalls = itertools.count()\n"
        return write("mine.py", f"{head}@reward\ndef score({parameters}):\n    " + "\n    ".join(body))

    return per_row


def found(report):
    return [(finding.kind, finding.backend, finding.case) for finding in report.findings]


def test_a_sound_plugin_is_timed_on_every_backend():
    report = assert_sound("builtin:exact_match")
    assert list(report.microseconds) == ["sidecar", "c", "python"]
    assert str(report).endswith("builtin:exact_match: no findings")


def test_an_exception_is_reported_once_with_its_row_and_traceback(per_row):
    plugin = per_row("return float(completion.split()[-1] == answer)")
    report = check_plugin(plugin)
    assert found(report) == [("raised", "sidecar", "where completion is empty")]
    assert report.findings[0].others == 1
    assert "python" in report.microseconds
    with pytest.raises(AssertionError, match="IndexError"):
        assert_sound(plugin)


def test_one_cause_is_one_finding_whatever_text_it_quotes(per_row):
    [finding] = check_plugin(per_row("return float(completion[:5])"), {"completion": ["4"], "answer": ["4"]}).findings
    assert "ValueError" in finding.message and finding.others == 7


def test_refusing_a_row_or_raising_on_an_awkward_gold_answer_is_sound(per_row):
    plugin = per_row("if not completion: raise BadInput('nothing to judge')", "return float(int(answer) == 4)")
    assert check_plugin(plugin).findings == []


@pytest.mark.parametrize(
    ("action", "kind"), [("os.abort()", "crashed"), ("time.sleep(60)", "timeout"), ("return float('nan')", "breach")]
)
def test_what_is_dangerous_never_runs_in_this_process(per_row, action, kind):
    report = check_plugin(per_row(f"if '\\0' in completion: {action}", "return 1"), timeout=1)
    assert found(report) == [(kind, "sidecar", "where completion is text with a NUL")]
    assert list(report.skipped) == ["python"]


def test_a_breach_at_load_is_a_finding(write):
    report = check_plugin(write("mine.py", "def rewardhost_scores(batch): ..."))
    assert found(report) == [("breach", "sidecar", "while loading")]


def test_a_plugin_that_raises_on_every_row(per_row):
    report = check_plugin(per_row("raise KeyError('oops')"))
    assert found(report) == [("raised", "sidecar", "at row 0")]
    assert report.findings[0].others == 3


def test_rewards_that_differ_between_repeats(per_row):
    assert found(check_plugin(per_row("return next(calls)"))) == [("repeat", "sidecar", "at row 0")]


def test_the_tolerance_allows_for_noise(per_row):
    assert check_plugin(per_row("return 1 + next(calls) % 7 / 1000"), tolerance=0.01).findings == []


def test_rewards_that_differ_between_backends(per_row):
    report = check_plugin(per_row("return float('pytest' in sys.modules)"))
    assert found(report) == [("backend", "python", "at row 0")]
    assert report.findings[0].message == "reward 0.0 on sidecar, but reward 1.0 on python"


def test_rewards_that_depend_on_the_order(write):
    report = check_plugin(write("mine.py", "def rewardhost_score(rows): return list(range(rows))"))
    assert {finding.kind for finding in report.findings} == {"order"}


@pytest.mark.parametrize("independent", [True, False])
def test_only_a_plugin_that_is_not_independent_may_look_at_other_rows(write, independent):
    source = f"""
        def rewardhost_describe():
            return {{"reads": ["completion"], "independent": {independent}}}
        def rewardhost_score(rows):
            return [1 / rows] * rows
    """
    findings = check_plugin(write("mine.py", source)).findings
    assert bool(findings) == independent
    assert all(finding.message.endswith("1.0 alone") for finding in findings)


def test_awkward_text_goes_into_chat_messages_too(per_row):
    report = check_plugin(per_row("return 1 / len(completion[-1]['content'])", parameters="completion: list"))
    assert found(report) == [("raised", "sidecar", "where completion is empty")]


def test_the_authors_rows_and_settings_are_used(per_row):
    plugin = per_row("return config['top'] / level", parameters="level: int, config")
    report = check_plugin(plugin, {"level": [1, 2, 0]}, config={"top": 1}, timeout=5)
    assert found(report) == [("raised", "sidecar", "at row 2")]
    assert list(report.microseconds) == ["sidecar", "python"]


def test_what_keeps_a_check_from_running_is_an_error():
    with pytest.raises(LoadError, match="no plugin file"):
        check_plugin("absent.py")
    with pytest.raises(SchemaMismatch, match="answer"):
        check_plugin("builtin:exact_match", {"completion": ["4"]})
    with pytest.raises(ConfigError, match="backend"):
        check_plugin("builtin:exact_match", backend="c")


def test_a_missing_return_is_a_finding(write):
    plugin = write("mute.py", "def score(completion): len(completion)")
    assert [finding.kind for finding in check_plugin(f"{plugin}:score").findings] == ["none"]
