"""`run=` in the adapters."""

import multiprocessing
import subprocess
import sys
import uuid
from types import SimpleNamespace

import pytest

from rewardhost import ConfigError, PluginFault
from rewardhost.integrations import openrlhf, trl, verl
from rewardhost.journal import training
from rewardhost.pipeline import JournalError, Pipeline, delete_run, replay, run_info, runs


@pytest.fixture
def run():
    return uuid.uuid4().hex


def recorded(run):
    """Each row as a dict of its inputs, its steps' columns and its reward."""
    rows = []
    for batch in replay(run):
        columns = {**batch.inputs, **batch.scores.columns, "reward": batch.scores.rewards}
        rows += [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return rows


def step_of(function, number, completions, **more):
    rows = len(completions)
    state = SimpleNamespace(global_step=number)
    return function(prompts=["?"] * rows, completions=completions, answer=["4"] * rows, trainer_state=state, **more)


def test_every_row_is_recorded_even_if_the_call_raises(config, run):
    function = trl.reward_func(config(), run=run)
    step_of(function, 0, ["4", "5"], completion_ids=[[1], [1, 2]], image=[object()] * 2)
    with pytest.raises(PluginFault):
        step_of(function, 1, ["crash", "4"])
    keys = ("training_step", "completion", "completion_length", "correct", "risky", "reward")
    assert [tuple(map(row.get, keys)) for row in recorded(run)] == [
        (0, "4", 1, 1, 0, 1),
        (0, "5", 2, 0, 0, 0),
        (1, "crash", None, 0, None, None),
        (1, "4", None, 1, 0, 1),
    ]
    assert [(fault.row, fault.kind, fault.step) for fault in next(replay(run)).scores.faults] == [
        (2, "crashed", "risky")
    ]
    info = run_info(run)
    assert (info.kind, info.rows, info.steps) == ("training", 4, ("correct", "risky")) and info in runs()
    shown = subprocess.run([sys.executable, "-m", "rewardhost.cli", "replay", run], capture_output=True, text=True)
    assert "4 rows" in shown.stdout, shown.stderr


def three_steps(function, rank):
    for number in range(3):
        step_of(function, number, [f"{rank}: {number}"])


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_many_processes_and_a_restart_make_one_run_and_reuse_nothing(single, run, start):
    path = single("import random\ndef compute_score(solution_str):\n    return random.random()")
    function = trl.reward_func(path, run=run)
    three_steps(function, 0)
    with multiprocessing.get_context(start).Pool(2) as pool:
        calls = [{"prompts": ["?"], "completions": [f"{rank}: {n}"]} for rank in (1, 2, 3) for n in range(3)]
        for result in [pool.apply_async(function, (), call) for call in calls]:
            result.get(60)
    function.close()
    three_steps(trl.reward_func(path, run=run), 0)
    rows = recorded(run)
    assert sorted(row["completion"] for row in rows) == [
        f"{r}: {n}" for r in range(4) for n in range(3) for _ in range(2 - bool(r))
    ]
    assert len({row["reward"] for row in rows}) == 15


def test_verl_and_openrlhf_record_too(config, run):
    verl.compute_score("gsm8k", "4", "4", config=config(), run=run)
    openrlhf.reward_func(config(), run=run)(["?5<|im_end|>"], ["?"], ["4"])
    assert [(row["data_source"], row["truncated"], row["reward"]) for row in recorded(run)] == [
        ("gsm8k", None, 1),
        (None, False, 0),
    ]


def test_a_private_step_leaves_only_its_name(write, run, cache):
    write("private.py", "def compute_score(solution_str, secret):\n    raise ValueError(secret)")
    steps = """
        [[step]]
        name = "private"
        plugin = "private.py"
        journal = false
        on_fault = 0.125

        [[step]]
        name = "correct"
        plugin = "builtin:numeric_answer"
    """
    with pytest.raises(ConfigError, match=r"would journal \['completion'\]"):
        trl.reward_func(write("leaky.toml", steps), run=run).load()
    function = trl.reward_func(write("run.toml", f'may_store = ["completion"]\n{steps}'), run=run)
    assert step_of(function, 0, ["4"], secret=["hunter2"]) == [1.125]
    (row,) = recorded(run)
    assert (row["completion"], row["correct"], row["reward"], "private" in row) == ("4", 1, None, False)
    assert run_info(run).unjournaled == ("private",)
    assert not any(b"hunter2" in log.read_bytes() for log in run_info(run).path.iterdir())


def test_a_private_completion_is_not_stored_as_a_usual_column(single, run):
    function = trl.reward_func(single("def compute_score(solution_str):\n    return 1", "journal = false"), run=run)
    step_of(function, 7, ["hunter2"], completion_ids=[[1]])
    assert recorded(run) == [{"prompt": "?", "answer": "4", "training_step": 7, "reward": None}]


def test_a_log_that_was_cut_anywhere_gives_its_whole_records(config, run):
    function = trl.reward_func(config(), run=run)
    three_steps(function, 0)
    (log,) = run_info(run).path.iterdir()
    whole, counts = log.read_bytes(), set()
    for size in range(len(whole) + 1):
        log.write_bytes(whole[:size])
        counts.add(sum(len(record["rewards"]) for record in training.TrainingReader(run).records()))
    assert counts == {0, 1, 2, 3}
    for at in range(0, len(whole), 7):
        log.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        with pytest.raises(JournalError, match="is damaged"):
            recorded(run)


def test_a_newer_format_is_refused(config, run, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(training, "VERSION", 2)
        trl.reward_func(config(), run=run).load()
    with pytest.raises(JournalError, match="training format 2"):
        run_info(run)


def test_an_id_is_of_one_kind_and_is_deleted_only_when_closed(config, run):
    function = trl.reward_func(config(), run=run)
    three_steps(function, 0)
    with pytest.raises(JournalError, match="is a training run"):
        Pipeline.from_config(config(), run=run)
    with pytest.raises(JournalError, match="is being written"):
        delete_run(run)
    function.close()
    delete_run(run)
    Pipeline.from_config(config(), run=run).close()
    with pytest.raises(JournalError, match="is no training run"):
        function.load()
