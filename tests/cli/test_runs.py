"""Journaled runs from the command line: resume, replay, list and delete."""

import pytest
from support import eventually

from rewardhost.env import EchoEnv
from rewardhost.pipeline import rollout


@pytest.fixture(autouse=True)
def own_journals(monkeypatch, tmp_path):
    monkeypatch.setenv("REWARDHOST_CACHE_DIR", str(tmp_path / "cache"))


def test_a_killed_run_resumes_and_writes_what_an_unbroken_one_would(start, run, rows_file, plugin, tmp_path):
    rows_file([{"completion": str(row)} for row in range(10)])
    plugin(
        "with open('calls', 'a') as calls: calls.write(completion)",
        "if completion == '5' and not os.path.exists('hung'): open('hung', 'w'); time.sleep(60)",
        "return int(completion) / 10",
    )
    command = "score rows.jsonl --plugin mine.py --backend python --batch-size 4"
    process = start(command, "--run r1 -o resumed.jsonl")
    eventually((tmp_path / "hung").exists)
    process.kill()
    process.wait()
    run(command, "--run r1 -o resumed.jsonl")
    assert (tmp_path / "calls").read_text() == "012345" + "456789"
    assert (tmp_path / "resumed.jsonl").read_text() == run(command, "-o -").out


def test_replay_needs_no_plugin_and_runs_can_be_listed_and_deleted(run, rows_file, plugin):
    rows_file([{"completion": "a", "id": 1}, {"completion": "", "id": 2}])
    code = plugin("return os.getpid() / len(completion)")
    scored = run("score rows.jsonl --plugin mine.py --run r1 -o -", status=1).rows
    code.unlink()
    replayed = run("replay r1 -o -")
    assert replayed.rows == [{name: value for name, value in row.items() if name != "id"} for row in scored]
    assert "1 raised, first at row 2" in replayed.err

    assert run("runs").out.splitlines()[1].split()[:3] == ["r1", "pipeline", "2"]
    assert run("runs r1 --json").json[0]["steps"] == ["mine"]
    run("runs --delete r1")
    assert "no runs" in run("runs").out
    assert "r1" in run("replay r1", status=2).err


def test_a_rollout_replays_as_trajectories(run):
    rollout(EchoEnv(reward=0.5, max_turns=2), lambda histories: ["hi"] * len(histories), ["a", "b"], run="r1")
    rows = run("replay r1 -o -").rows
    assert [(row["prompt"], len(row["turns"]), row["reward"]) for row in rows] == [("a", 2, 1), ("b", 2, 1)]


def test_an_episode_that_faulted_is_counted(run):
    def policy(histories):
        raise OSError("the model is away")

    rollout(EchoEnv(), policy, ["a"], run="r1", on_fault=0.0)
    assert run("replay r1 --json").json["faults"]["raised"]["count"] == 1
