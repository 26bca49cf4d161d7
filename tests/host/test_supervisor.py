"""The supervisor alone, under every order of events: it does no I/O, so a simulated pool can try thousands."""

from hypothesis import given, settings
from hypothesis import strategies as st

from rewardhost import ConfigError, Description, Schema
from rewardhost.host.errors import CallFailed
from rewardhost.host.job import Job
from rewardhost.host.supervisor import Supervisor, Worker

KINDS = {"raise": "raised", "poison": "raised", "crash": "crashed", "hang": "timeout"}
rows = st.sampled_from(["fine"] * 12 + [*KINDS, "fatal"])
calls = st.lists(st.lists(rows, max_size=12), min_size=1, max_size=8)


class Simulated(Worker):
    ready = True
    poisoned = False


def play(supervisor, worker, slice, description):
    """What a real worker would make of a slice."""
    columns, rewards, faults = slice.payload()["columns"], [], []
    for row, (mood, number) in enumerate(zip(columns["mood"], columns["number"], strict=True)):
        worker.poisoned |= mood == "poison"
        known = row if description.per_row else -1
        if mood in ("crash", "hang"):
            if description.asynchronous:
                return supervisor.lost_shared(worker, KINDS[mood], mood, running=slice)
            return supervisor.lost(worker, KINDS[mood], mood, row=known)
        if mood == "fatal":
            return supervisor.settle(worker, slice, throw, ConfigError("fatal", row=None if known < 0 else row))
        if mood == "raise" or worker.poisoned:
            if not description.per_row:
                return supervisor.settle(worker, slice, throw, CallFailed("raised", mood))
            faults.append({"row": row, "message": mood})
        rewards.append(number)
    supervisor.settle(worker, slice, lambda: {"rewards": rewards, "faults": faults})


def throw(error):
    raise error


@settings(max_examples=1500)
@given(calls, st.sampled_from(["per_row", "independent", "asynchronous"]), st.integers(1, 3), st.randoms())
def test_every_call_ends_with_its_own_results(calls, kind, size, chance):
    flags = {kind: True, "per_row": kind != "independent"}
    description = Description(name="p", reads=Schema(mood=str, number=int), **flags)
    shared = kind == "asynchronous"
    supervisor = Supervisor(description, size, concurrency=5 if shared else None, replaceable=True)
    batches = [
        {"mood": moods, "number": [100 * call + n for n in range(len(moods))]} for call, moods in enumerate(calls)
    ]
    jobs = [Job(description, description.reads, batch) for batch in batches]
    ended, unsent = [], jobs.copy()
    for job in jobs:
        job.on_done = lambda job=job: ended.append(job)

    for _ in range(20_000):
        if not (unsent or supervisor.busy):
            break
        while unsent and chance.random() < 0.6:
            supervisor.jobs.add(unsent.pop())
        if supervisor.jobs and chance.random() < 0.02:
            (job := chance.choice(list(supervisor.jobs))).cancelled = True
            supervisor.jobs.end(job, None)
        for worker in supervisor.retired():
            supervisor.remove(worker)
        while supervisor.wants_worker(1):
            supervisor.add_worker(Simulated())
        list(supervisor.assignments(lambda: 1 if shared else chance.randint(1, 20)))
        if flying := [(worker, slice) for worker in supervisor.workers for slice in worker.slices]:
            play(supervisor, *chance.choice(flying), description)

    assert not supervisor.busy and sorted(map(id, ended)) == sorted(map(id, jobs))
    poisoned = any("poison" in moods for moods in calls)
    for job, batch in zip(jobs, batches, strict=True):
        if job.cancelled or job.error:
            assert job.cancelled or (isinstance(job.error, ConfigError) and "fatal" in batch["mood"])
            continue
        scores = job.scores()
        faults = {fault.row: fault for fault in scores.faults}
        for row, (mood, number) in enumerate(zip(*batch.values(), strict=True)):
            if row not in faults:
                assert (mood, scores.rewards[row]) == ("fine", number)
            elif "not tried alone" not in faults[row].message:
                assert scores.rewards[row] is None
                assert faults[row].kind == KINDS.get(mood) or (poisoned and faults[row].kind == "raised")
