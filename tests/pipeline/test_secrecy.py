import hashlib
import logging
import struct

import pytest

from rewardhost.pipeline import CompileError, JournalError, Pipeline, Step, replay, run_info

MARKER = "zq-marker-7731"


def test_an_unjournaled_step_leaves_nothing_in_any_file(step, plugin, tmp_path, monkeypatch, calls):
    (scratch := tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    source = """
        @reward
        def score(secret: str, config):
            if secret.endswith("!"):
                raise ValueError(secret)
            return {"reward": 0.123456789, "echo": secret}
        """
    steps = [
        step("open", "x, config", "random.random()", config={"api_key": MARKER}),
        Step("closed", plugin("closed", source), journal=False, workers=1, on_fault=0, config={"key": MARKER}),
    ]
    traces = [MARKER.encode(), hashlib.sha256(MARKER.encode()).digest(), b"0.123456789", struct.pack(">d", 0.123456789)]

    def leaks():
        files = [path for path in tmp_path.rglob("*") if path.is_file() and path.name != "closed.py"]
        assert {"r.sqlite", "all.log"} <= {path.name for path in files}
        return [path for path in files for trace in traces if trace in path.read_bytes() and path.suffix != ".pyc"]

    log, handler = logging.getLogger("rewardhost"), logging.FileHandler(tmp_path / "all.log")
    log.addHandler(handler), log.setLevel(logging.DEBUG)
    try:
        results = []
        for _ in range(2):
            with Pipeline(steps, run="r") as pipeline:
                results.append(pipeline.score({"x": [1, 2], "secret": [MARKER, f"{MARKER}!"]}))
                assert leaks() == []
    finally:
        log.removeHandler(handler), log.setLevel(logging.NOTSET), handler.close()
    assert leaks() == []
    assert results[0] == results[1] and MARKER in results[1].faults[0].message
    assert (calls("open"), run_info("r").unjournaled) == ([1, 2], ("closed",))
    with pytest.raises(JournalError, match="step 'closed' has journal = false"):
        replay("r")


@pytest.mark.parametrize(
    ("parameters", "settings", "leaked"),
    [
        ("x", {"columns": {"x": "user.name"}}, "user.name"),
        ("user", {}, "user.name"),
        ("x", {"columns": {"x": "user.name.first"}}, "user.name.first"),
        ("x, **rest", {}, "user.name"),
        ("x", {"when": {"user.name": "a*"}}, "user.name"),
        ("x", {"when": "closed"}, "closed"),
        ("x", {"unless": "closed.why"}, "closed.why"),
        ("x", {"columns": {"x": "closed.why"}}, "closed.why"),
    ],
)
def test_another_step_may_not_store_its_columns_unless_listed(step, runs_folder, parameters, settings, leaked):
    steps = [
        step("closed", "name", "1", columns={"name": "user.name"}, journal=False),
        step("open", parameters, "1", **settings),
    ]
    others = ["user.age"] + ["closed"] * (leaked != "closed")
    with pytest.raises(CompileError, match=rf"step 'open' would journal \['{leaked}'\], which step 'closed'"):
        Pipeline(steps, run="r", may_store=others)
    Pipeline(steps).close()
    assert not runs_folder.exists()
    Pipeline(steps, run="r", may_store=[leaked]).close()


def test_an_earlier_step_may_not_store_what_it_hands_to_an_unjournaled_one(step):
    steps = [step("open", "x", "1"), step("closed", "y", "1", columns={"y": "open.name"}, journal=False)]
    with pytest.raises(CompileError, match=r"step 'open' would journal \['open\.name'\], which step 'closed'"):
        Pipeline(steps, run="r")
    Pipeline(steps, run="r", may_store=["open.name"]).close()


def test_a_sibling_path_is_no_leak(step):
    steps = [
        step("closed", "x", "1", columns={"x": "user.name"}, journal=False),
        step("open", "x", "x", columns={"x": "user.age"}),
    ]
    with Pipeline(steps, run="r") as pipeline:
        assert pipeline.score({"user": [{"name": MARKER, "age": 3}]}).rewards == [4.0]
    assert MARKER.encode() not in run_info("r").path.read_bytes()


@pytest.mark.parametrize("parameters", ["y", "y, **rest"])
def test_an_unjournaled_step_that_reads_everything_keeps_everything(step, parameters):
    steps = [step("open", parameters, "1", input_schema={}), step("closed", "x, **rest", "1", journal=False)]
    with pytest.raises(CompileError, match=r"step 'open' would journal.*step 'closed'"):
        Pipeline(steps, run="r")
