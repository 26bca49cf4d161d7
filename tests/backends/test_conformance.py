"""Changing `backend` changes nothing else: every test here runs on every backend."""

import asyncio
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pytest
from support import PLUGINS

from rewardhost import (
    ConfigError,
    HandleClosed,
    LoadError,
    PluginContract,
    PluginFault,
    SchemaMismatch,
    Scorer,
    Scores,
)

WAYS = {
    "python": ("moody.py", {"backend": "python"}),
    "c": ("moody.c", {"backend": "c"}),
    "c-threads": ("moody.c", {"backend": "c", "workers": 3}),
    "sidecar-python": ("moody.py", {"backend": "sidecar", "workers": 2}),
    "sidecar-c": ("moody.c", {"backend": "sidecar", "workers": 2}),
}


@pytest.fixture(params=WAYS)
def way(request):
    return WAYS[request.param]


@pytest.fixture
def load(host, way):
    return lambda **settings: host.load(PLUGINS / way[0], **way[1], **settings)


def test_describes_itself(load):
    handle = load()
    assert isinstance(handle, Scorer)
    assert handle.description.name == "moody"
    assert handle.description.reads.spelled() == {"completion": "str", "bonus": "float?"}
    assert handle.description.adds.spelled() == {"echo": "str"}


def test_results_come_in_input_order(host, load):
    handle = load(config={"scale": 2})
    for rows in (0, 1, 2, 63, 20_000):
        texts = [str(row) * (row % 37) for row in range(rows)]
        scores = host.score(handle, {"completion": texts, "unread": [object()] * rows})
        assert scores == Scores([2.0 * len(text) for text in texts], {"echo": texts}, [])
        assert all(type(reward) is float for reward in scores.rewards)


def test_any_text_arrives_whole(load):
    texts = ["", "a\0b", "\ud9ab", "\ud83d\ude00", "é下😀", "x" * 3_000_000]
    scores = load().score({"completion": texts})
    assert scores.columns["echo"] == texts
    assert scores.rewards == [0, 3, 3, 6, 9, 3_000_000]


def test_columns_are_converted_alike(load):
    chat = [{"role": "assistant", "content": "4", "reasoning_content": "hm"}, {"role": "tool", "content": "x"}]
    values = (72, 10**30, 1e-7, np.int64(5), np.float32(0.1), np.str_("s"), Decimal("3.10"), chat)
    scores = load().score({"completion": values, "bonus": np.arange(8)})
    texts = ["72", "1" + "0" * 30, "0.0000001", "5", "0.1", "s", "3.10", "<think>hm</think>4"]
    assert scores.columns["echo"] == texts
    assert scores.rewards == [len(text) + row for row, text in enumerate(texts)]


def test_a_null_is_a_fault_only_where_required(load):
    scores = load(on_fault="skip").score({"completion": ["a", None, "abc", "none"], "bonus": [None, 1, 1, 1]})
    assert scores.rewards == [1, None, 4, None]
    assert [(fault.row, fault.kind) for fault in scores.faults] == [(1, "input")]


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        ({"completions": ["a"]}, "'completion' is missing .did you mean 'completions'"),
        ({"completion": ["a", b"b"]}, "row 1 holds b'b'"),
        ({"completion": "abc"}, "one value a row"),
        ({"completion": ["a"], "bonus": [1, 2]}, "same number of rows"),
        ({"completion": ["a"], "bonus": ["1"]}, "'bonus' should hold float"),
    ],
)
def test_wrong_columns(load, batch, message):
    with pytest.raises(SchemaMismatch, match=message):
        load(on_fault=0).score(batch)


def test_a_fault_costs_its_row(load):
    handle = load()
    with pytest.raises(PluginFault, match="division by zero") as caught:
        handle.score({"completion": ["a", "raise", "abc", "input"]})
    scores = pickle.loads(pickle.dumps(caught.value)).scores
    assert scores.rewards == [1, None, 3, None]
    assert scores.columns == {"echo": ["a", None, "abc", None]}
    assert [(fault.row, fault.kind) for fault in scores.faults] == [(1, "raised"), (3, "input")]
    assert handle.score({"completion": ["ab"]}).rewards == [2]


@pytest.mark.parametrize(
    ("on_fault", "rewards"),
    [("skip", [None, None]), (-1, [-1, -1]), (0, [0, 0]), ({"raised": 0.5, "input": "skip"}, [0.5, None])],
)
def test_on_fault(load, on_fault, rewards):
    scores = load(on_fault=on_fault).score({"completion": ["raise", "input", "a"]})
    assert scores.rewards == [*rewards, 1]
    assert len(scores.faults) == 2


def test_kinds_that_a_table_leaves_out_still_raise(load):
    with pytest.raises(PluginFault, match="no gold here") as caught:
        load(on_fault={"raised": 0}).score({"completion": ["raise", "input"]})
    assert caught.value.scores.rewards == [0, None]


@pytest.mark.parametrize("mood", ["nan", "inf"])
def test_no_policy_softens_a_breach(load, way, mood):
    handle = load(on_fault=0)
    with pytest.raises(PluginContract, match=f"'moody' on backend '{way[1]['backend']}'.*finite.*{mood}") as caught:
        handle.score({"completion": [None] + ["a"] * 4999 + [mood, "b"]})
    breach = pickle.loads(pickle.dumps(caught.value))
    assert (breach.plugin, breach.backend, breach.row) == ("moody", way[1]["backend"], 5000)
    assert handle.score({"completion": ["ab"]}).rewards == [2]


def test_call(host, load):
    handle = load()
    sent = {1: (2**80, -(2**80)), "a": [np.float64(0.5), np.arange(2), b"\xff", "\udc80", None], (1, 2): True}
    assert host.call(handle, "echo", sent) == {
        1: [2**80, -(2**80)],
        "a": [0.5, [0, 1], b"\xff", "\udc80", None],
        (1, 2): True,
    }
    assert host.call(handle, "score", {"rows": 1, "columns": {"completion": ["ab"]}})["rewards"] == [2]
    with pytest.raises(PluginFault, match="no method payload"):
        host.call(handle, "payload", None)
    with pytest.raises(SchemaMismatch, match="no form in msgpack"):
        host.call(handle, "echo", object())


def test_an_unknown_config_key_is_refused(load):
    with pytest.raises(ConfigError, match="'scael' .did you mean 'scale'"):
        load(config={"scael": 2})


def test_loads_do_not_share_config(load):
    first, second = load(config={"scale": 2}), load(config={"scale": 3})
    assert [handle.score({"completion": ["a"]}).rewards for handle in (first, second, first)] == [[2], [3], [2]]


def test_many_threads(load):
    handle = load()

    def work(thread):
        for call in range(30):
            texts = [f"{thread}-{call}-{row}" for row in range(1 + call * thread % 900)]
            assert handle.score({"completion": texts}).columns["echo"] == texts
        return thread

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(work, range(0, 80, 5))) == list(range(0, 80, 5))


def test_ascore(host, load):
    handle = load()

    async def main():
        return await asyncio.gather(*(host.ascore(handle, {"completion": ["x" * n]}) for n in range(50)))

    assert [scores.rewards for scores in asyncio.run(main())] == [[n] for n in range(50)]


def test_reload_runs_the_edit_or_keeps_the_old_code(host, way, tmp_path):
    path = tmp_path / way[0]
    shutil.copy(PLUGINS / way[0], path)
    handle = host.load(path, **way[1])
    path.write_text(path.read_text().replace('"scale", 1', '"scale", 5'))
    assert set(handle.score({"completion": ["a"] * 9000}).rewards) == {1}
    host.reload(handle)
    assert handle.score({"completion": ["a"]}).rewards == [5]
    path.write_text("this is in no language")
    with pytest.raises(LoadError, match="this is in no language"):
        host.reload(handle)
    assert set(handle.score({"completion": ["a"] * 9000}).rewards) == {5}


def test_unload_and_close(host, load):
    first, second = load(), load()
    host.unload(first)
    host.unload(first)
    with pytest.raises(HandleClosed):
        first.score({"completion": ["a"]})
    assert second.score({"completion": ["a"]}).rewards == [1]
    host.close()
    for use in (lambda: second.call("echo"), load):
        with pytest.raises(HandleClosed):
            use()


@pytest.mark.parametrize("backend", ["c", "python", "sidecar"])
def test_exact_match(host, backend):
    handle = host.load("builtin:exact_match", backend=backend, on_fault="skip")
    scores = handle.score({"completion": [" 4\n", "4.", "\xa04", "4\x1f", "", ""], "answer": ["4\t", 4, 4, 4, 4, " "]})
    assert scores.rewards == [1, 0, 0, 0, 0, None]
    assert handle.reference.language == ("c" if backend == "c" else "python")
