"""Python plugins, in-process and in a worker."""

import os
import py_compile
import signal
import sys

import numpy as np
import pytest

from rewardhost import ConfigError, LoadError, PluginFault, SchemaMismatch

ONE = {"completion": ["a"]}


@pytest.fixture(params=["python", "sidecar"])
def load(request, host):
    return lambda plugin, **settings: host.load(plugin, backend=request.param, **settings)


def rewarding(expression, head="", parameters="completion"):
    return f"from rewardhost import reward\n{head}\n@reward\ndef score({parameters}):\n    return {expression}\n"


@pytest.mark.parametrize(
    ("head", "expression"),
    [
        ("import helper", "helper.VALUE"),
        ("from helper import VALUE", "VALUE"),
        ("def late():\n    import helper\n    return helper.VALUE", "late()"),
        ("import importlib", "importlib.import_module('hel' + 'per').VALUE"),
        ("import tools.deep", "tools.deep.VALUE"),
        ("from loose import part", "part.VALUE"),
    ],
)
def test_plugins_never_get_each_others_siblings(load, write, head, expression):
    handles = []
    for value in (1, 2):
        write(f"{value}/helper.py", f"VALUE = {value}")
        write(f"{value}/tools/__init__.py", "")
        write(f"{value}/tools/deep.py", "from .deeper import VALUE")
        write(f"{value}/tools/deeper.py", "from helper import VALUE")
        write(f"{value}/loose/part.py", f"VALUE = {value}")
        handles.append(load(write(f"{value}/mine.py", rewarding(expression, head))))
    assert [handle.score(ONE).rewards for handle in handles] == [[1], [2]]
    assert "helper" not in sys.modules


@pytest.mark.parametrize("name", ["math.py", "my-reward.py", "v1.2.py", "a b.py", "msgpack.py"])
def test_any_file_name(load, write, name):
    write("random.py", "raise SystemExit")
    assert load(write(name, rewarding("math.floor(random.random()) + 1", "import math, random"))).score(
        ONE
    ).rewards == [1]


def test_load_fixes_the_code_and_reload_changes_it(host, load, write):
    helper = write("helper.py", "VALUE = 1")
    late = "def late():\n    import helper\n    return helper.VALUE"
    handle = load(plugin := write("mine.py", rewarding("late()", late)))
    assert set(handle.sources) == {str(plugin), str(helper)}
    py_compile.compile(helper)
    before = helper.stat()
    helper.write_text("VALUE = 2")
    os.utime(helper, ns=(before.st_atime_ns, before.st_mtime_ns))  # the .pyc now looks current
    assert handle.score(ONE).rewards == [1]
    host.reload(handle)
    assert handle.score(ONE).rewards == [2]


def test_a_later_worker_runs_the_loaded_code(host, write):
    helper = write("helper.py", "VALUE = 1")
    head = "import importlib, os\nhelper = importlib.import_module('helper')"
    plugin = write("mine.py", rewarding("os.abort() if completion == 'x' else helper.VALUE", head))
    handle = host.load(plugin, workers=1, on_fault="skip")
    helper.write_text("VALUE = 2")
    plugin.unlink()
    assert handle.score({"completion": ["x", "a"]}).rewards == [None, 1]


def test_a_module_of_a_package(host, load, write, monkeypatch, tmp_path):
    write("lib/shop/__init__.py", "")
    prices = write("lib/shop/prices.py", "VALUE = 1")
    write(
        "lib/shop/rewards.py",
        """
        from rewardhost import reward
        import shop.prices
        from . import prices

        @reward
        def one(completion): return prices.VALUE

        @reward
        def ten(completion): return 10 * shop.prices.VALUE

        def unmarked(completion): return 100
        """,
    )
    monkeypatch.syspath_prepend(tmp_path / "lib")
    with pytest.raises(LoadError, match=r"several rewards \(one, ten\)"):
        load("shop.rewards")
    with pytest.raises(LoadError, match="no 'tan' .did you mean 'ten'"):
        load("shop.rewards:tan")
    handles = [load(f"shop.rewards:{name}") for name in ("one", "ten", "unmarked")]
    prices.write_text("VALUE = 2")
    host.reload(handles[1])
    assert [handle.score(ONE).rewards for handle in handles] == [[1], [20], [100]]


def test_a_file_with_a_bom_and_crlf(load, tmp_path):
    (plugin := tmp_path / "mine.py").write_text(rewarding("len('é')"), encoding="utf-8-sig", newline="\r\n")
    assert load(plugin).score(ONE).rewards == [1]


def test_the_signature_describes_the_plugin(load, write):
    handle = load(
        write(
            "mine.py",
            '''
            """Counts things.

            At length."""
            from __future__ import annotations
            from dataclasses import dataclass
            from rewardhost import reward

            @dataclass
            class Needs: sys_modules: int

            @reward(name="counter")
            def score(completion: list[dict], gold: str | list[str], note: str | None,
                      x: Unknown, *, n: int = 5) -> float:
                return len(completion) + len(gold) + (note is None) + n
            ''',
        )
    )
    description = handle.description
    assert (description.name, description.summary, description.adds) == ("counter", "Counts things.", {})
    assert description.reads.spelled() == {
        "completion": "list",
        "gold": "texts",
        "note": "str|None",
        "x": "any",
        "n": "int?",
    }
    batch = {"completion": [[{}], ()], "gold": ["ab", [1, 2, 3]], "note": [None, ""], "x": [0, 0]}
    assert handle.score(batch).rewards == [9, 8]
    assert handle.score({**batch, "n": [None, 0]}).rewards == [9, 3]


def test_odd_values_look_the_same_and_cannot_be_changed(load, write):
    handle = load(write("mine.py", rewarding("{'reward': 0, 'seen': repr(x), 'last': x.pop()}", parameters="x")))
    given = [[(1, 2), np.float32(0.5), {3: np.bool_(True)}, 2**64, np.arange(2)]]
    assert handle.score({"x": given}).columns["seen"] == [f"[[1, 2], 0.5, {{3: True}}, {2**64}, [0, 1]]"]
    assert len(given[0]) == 5
    with pytest.raises(SchemaMismatch, match="column 'x', row 1 cannot be sent"):
        handle.score({"x": [[1], [print]]})


def test_every_kind_of_number_is_a_reward(load, write):
    head = "import numpy as np\nALL = [True, 2, 0.5, np.float32(0.25), np.int8(-1), np.bool_(False), None, 2**70]"
    scores = load(write("mine.py", rewarding("ALL[n]", head, "n: int"))).score({"n": range(8)})
    assert scores.rewards == [1, 2, 0.5, 0.25, -1, 0, None, 2**70]
    assert {type(reward) for reward in scores.rewards} == {float, type(None)}


def test_setup_and_shutdown_run_once(host, load, write, tmp_path):
    plugin = write(
        "mine.py",
        """
        def rewardhost_setup(config):
            global log
            log = open(config["log"], "a", buffering=1)
            log.write("up ")

        def rewardhost_score(batch, rows):
            log.write("score ")
            return [len(batch)] * rows

        def rewardhost_shutdown():
            log.write("down")
            log.close()
        """,
    )
    handle = load(plugin, config={"log": str(tmp_path / "log")})
    assert handle.score({"a": [1], "b": [2]}).rewards == [2]
    host.close()
    assert (tmp_path / "log").read_text() == "up score down"


def test_config_that_nothing_takes_is_refused(load, write):
    with pytest.raises(ConfigError, match="it takes no config"):
        load(write("mine.py", rewarding("1")), config={"scale": 2})


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import no_such_module", "No module named 'no_such_module'"),
        ("def broken(:", "SyntaxError"),
        ("raise SystemExit(0)", "SystemExit"),
        ("def rewardhost_setup(): 1 / 0\ndef rewardhost_score(): ...", "ZeroDivisionError"),
    ],
)
def test_errors_while_loading(load, write, source, message):
    with pytest.raises(LoadError, match=f"(?s)mine.py.*{message}"):
        load(write("mine.py", source))


def test_a_fault_has_only_the_plugins_traceback_and_is_safe_to_print(load, write):
    handle = load(write("mine.py", rewarding("fail(completion)", "def fail(text): raise StopIteration(text)")))
    with pytest.raises(PluginFault) as caught:
        handle.score({"completion": ["\x1b[2J\ud800" + "x" * 100_000]})
    message = caught.value.faults[0].message
    assert message.count("File ") == message.count("mine.py") == 2
    assert r"StopIteration: \x1b[2J\ud800" in message
    assert len(message) < 10_000


BATCH = """
def rewardhost_describe(config):
    return {"reads": {"n": int}, **config}

def rewardhost_score(batch):
    if -1 in batch["n"]:
        raise ValueError("negative")
    groups = list(map(str, batch.get("prompt", batch["n"])))
    columns = {"size": [len(groups)] * len(groups), "peers": list(map(groups.count, groups))}
    return {"rewards": batch["n"], "columns": columns}
"""


def test_a_batch_plugin_gets_the_whole_call(host, write):
    handle = host.load(write("mine.py", BATCH), workers=2, on_fault="skip")
    assert set(handle.score({"n": range(3000)}).columns["size"]) == {3000}
    assert handle.score({"n": [1, -1, 2]}).rewards == [None] * 3


def test_independent_rows_are_narrowed_down(load, write):
    numbers = [-1 if n in (7, 90) else n for n in range(100)]
    scores = load(write("mine.py", BATCH), config={"independent": True}, on_fault=-1).score({"n": numbers})
    assert scores.rewards == numbers
    assert [fault.row for fault in scores.faults] == [7, 90]


def test_a_group_is_never_cut(load, write):
    handle = load(write("mine.py", BATCH), config={"group_by": "prompt"}, on_fault="skip")
    prompts = [[{"role": "system", "content": str(n % 20)}, {"role": "user", "content": "same"}] for n in range(100)]
    scores = handle.score({"n": [-1, *range(1, 100)], "prompt": prompts})
    assert scores.rewards == [n if n % 20 else None for n in range(100)]
    assert set(scores.columns["peers"]) == {5, None}


def test_groups_are_what_the_plugin_sees(host, write):
    source = BATCH.replace('{"n": int}', '{"n": int, **config.pop("reads")}')
    chats = [[{"role": "user", "content": "q"}], [{"content": "q", "role": "user"}]]
    for reads, prompts in (({"prompt": "str"}, [4, "4"]), ({}, chats)):
        handle = host.load(write("mine.py", source), config={"group_by": "prompt", "reads": reads}, workers=2)
        assert handle.score({"n": [1, 2], "prompt": prompts}).columns["size"] == [2, 2]


@pytest.mark.parametrize("change", ["insert(0, lib)", "append(lib)"])
def test_a_folder_that_a_plugin_puts_on_the_path_is_its_own(load, write, change):
    head = f"import os, sys\nlib = os.path.dirname(__file__) + '/lib'\nsys.path.{change}\nimport early\n"
    head += "def late():\n    import grading\n    return grading.VALUE"
    handles, path = [], sys.path.copy()
    for value in (1, 2):
        write(f"{value}/lib/early.py", f"VALUE = {10 * value}")
        write(f"{value}/lib/grading.py", f"VALUE = {value}")
        handles.append(load(write(f"{value}/mine.py", rewarding("early.VALUE + late()", head))))
        write(f"{value}/lib/grading.py", "VALUE = 777")
    assert [handle.score(ONE).rewards for handle in handles] == [[11], [22]]
    assert sorted(map(os.path.basename, handles[0].sources)) == ["early.py", "grading.py", "mine.py"]
    assert sys.path == path


def test_a_file_has_no_parent_package(load, write):
    write("helper.py", "")
    with pytest.raises(LoadError, match="relative import"):
        load(write("mine.py", rewarding("1", "from . import helper")))


CALLABLES = """
from __future__ import annotations
import dataclasses, functools
from typing import Optional
from rewardhost import reward

Gold = Optional[str]

def same(completion: str, answer: Gold, scale: int = 1): return scale * (completion == answer)

@dataclasses.dataclass(frozen=True)
class Same:
    def __call__(self, completion: str, answer: Gold): return same(completion, answer)
    async def method(self, completion: str, answer: Gold): return same(completion, answer)
"""


@pytest.mark.parametrize("made", ["Same()", "Same().method", "functools.partial(same)", "functools.cache(same)"])
def test_any_callable_is_a_reward(load, write, made):
    handle = load(write("mine.py", f"{CALLABLES}\nscore = reward({made})"))
    assert handle.score({"completion": ["4", "5"], "answer": [4, 4]}).rewards == [1, 0]


def test_a_partial_is_a_second_reward(load, write):
    with pytest.raises(LoadError, match="several rewards"):
        load(write("mine.py", f"{CALLABLES}\nten = reward(functools.partial(reward(same), scale=10))"))


@pytest.mark.parametrize("prefix", ["", "async "])
def test_a_reward_may_reuse_its_dict(load, write, prefix):
    plugin = write("mine.py", f"out = {{}}\n{prefix}def f(n: int): out['reward'] = n; return out")
    assert load(f"{plugin}:f").score({"n": [1, 2, 3]}).rewards == [1, 2, 3]


def test_a_stray_alarm_never_shifts_rewards(host, write):
    """An alarm that one row set rings in a later row, or between two. It costs the row that it rings in, if any."""
    source = """
        import signal, time
        armed = False
        def ring(*_):
            global armed
            if armed:
                armed = False
                raise RuntimeError("stray")
        signal.signal(signal.SIGALRM, ring)
        def score(n: int) -> float:
            global armed
            if n % 500 == 0 and n < 10_000:
                armed = True
                signal.setitimer(signal.ITIMER_REAL, 2e-5)
                while armed and n % 1000 == 0:
                    time.sleep(0.001)
            return n
    """
    scores = host.load(f"{write('mine.py', source)}:score", workers=2, on_fault="skip").score({"n": range(20_000)})
    faulted = {fault.row for fault in scores.faults if "stray" in fault.message}
    assert scores.rewards == [None if n in faulted else n for n in range(20_000)]
    assert faulted >= set(range(0, 10_000, 1000)) and len(faulted) <= 20


def test_the_hosts_own_signal_handler_is_no_fault(host, write):
    plugin = write("mine.py", rewarding("signal.raise_signal(signal.SIGUSR1)", "import signal"))
    before = signal.signal(signal.SIGUSR1, lambda *_: sys.exit(143))
    try:
        with pytest.raises(SystemExit):
            host.load(plugin, backend="python", on_fault=0).score(ONE)
    finally:
        signal.signal(signal.SIGUSR1, before)


def test_an_error_in_a_call_loses_no_state(load, write):
    handle = load(write("mine.py", rewarding("len(seen)", "seen = []\ndef rewardhost_call(): seen.append(1); 1 / 0")))
    with pytest.raises(PluginFault):
        handle.call("anything")
    assert handle.score(ONE).rewards == [1]


@pytest.mark.parametrize(("name", "file"), [("completion", "a.py"), ("f'tasks.{completion}'", "tasks/a.py")])
def test_a_module_that_is_chosen_at_run_time_is_fixed_at_load(load, write, name, file):
    chosen = write(file, "VALUE = 1")
    handle = load(write("mine.py", rewarding(f"importlib.import_module({name}).VALUE", "import importlib")))
    chosen.write_text("VALUE = 2")
    assert handle.score(ONE).rewards == [1]
    assert handle.sources[str(chosen)] == b"VALUE = 1"
