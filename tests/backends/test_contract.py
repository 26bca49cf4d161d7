"""Real plugins that break the contract, on every backend where they can."""

import sys

import msgpack
import pytest
from support import PLUGINS

from rewardhost import LoadError, PluginBroken, PluginContract, PluginFault

TWO = {"completion": ["a", "bb"]}

BAD_RESULTS = [
    ({"rewards": [1, "1.0"]}, r"row 1: .*'1\.0' \(str\)"),
    ({"rewards": [[1], 1]}, r"row 0: .*\(list\)"),
    ({"rewards": [1, float("nan")]}, "row 1: .*nan"),
    ({"rewards": [float("inf"), 1]}, "row 0: .*inf"),
    ({"rewards": [1]}, "expected 2 rewards, one a row, but got 1"),
    ({"rewards": [1, 1, 1]}, "expected 2 rewards, one a row, but got 3"),
    ({"rewards": [1, 1], "columns": {"x": [1]}}, "2 values in the added column 'x', but got 1"),
    ({"rewards": [1, 1], "columns": {"x": "ab"}}, "a list for each added column"),
    ({"rewards": [1, 1], "faults": [{"row": 2, "message": "m"}]}, "a fault with a row below 2"),
    ({"rewards": None}, "a list under 'rewards'"),
]


@pytest.fixture(params=["python", "sidecar"])
def python_backend(request):
    return request.param


@pytest.fixture(params=["c", "sidecar"])
def c_backend(request):
    return request.param


def liar(host, mode="whole", **settings):
    return host.load(command=[sys.executable, PLUGINS / "liar.py", mode], **settings)


@pytest.mark.parametrize(("result", "message"), BAD_RESULTS)
def test_bad_results_from_python(host, write, python_backend, result, message):
    plugin = write("parrot.py", "def rewardhost_score(config): return config['reply']")
    with pytest.raises(PluginContract, match=f"'parrot' on backend '{python_backend}'.*{message}"):
        host.load(plugin, backend=python_backend, config={"reply": result}, on_fault=0).score(TWO)


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        *((msgpack.packb(result), message) for result, message in BAD_RESULTS),
        (b"\xc1", "do not decode"),
        (b"", "do not decode"),
        (msgpack.packb({"rewards": [1.0, 1.0]})[:-1], "do not decode"),
        (msgpack.packb({"rewards": [1, 1]}) + b"\0", "1 trailing bytes"),
        (b"\x91" * 5000 + b"\xc0", "nesting past the limit"),
        (b"\xdd\xff\xff\xff\xff", "do not decode"),
        (b"\xa2\xff\xff", "invalid UTF-8"),
        (b"\xd4\x07\x00", "unknown extension type 7"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_results_from_c(host, c_backend, reply, message):
    with pytest.raises(PluginContract, match=f"'parrot' on backend '{c_backend}'.*{message}"):
        host.load(PLUGINS / "parrot.c", backend=c_backend, config={"reply": reply}, on_fault=0).score(TWO)


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        ("'1.0'", "'1.0'"),
        ("[1.0]", "list"),
        ("10**400", "an integer of 1329 bits"),
        ("object()", "no form in msgpack"),
        ("1j", "no form in msgpack"),
        ("{'score': 1}", "the key 'reward'"),
        ("{'reward': 1, 'x': print}", "plain data as 'x'"),
    ],
)
def test_bad_values_from_a_row(host, write, python_backend, returned, message):
    plugin = write(
        "rows.py",
        f"import rewardhost\n@rewardhost.reward\ndef f(completion): return {returned} if completion == 'bb' else 1",
    )
    handle = host.load(plugin, backend=python_backend)
    with pytest.raises(PluginContract, match=f"row 1: .*{message}"):
        handle.score(TWO)
    assert handle.score({"completion": ["a"]}).rewards == [1]


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("-DVERSION=2", "expected ABI version 1, but got version 2"),
        ("-DSIZE=16", "a table of at least 32 bytes, but got one of 16"),
        ("-DNO_SYMBOL", "the symbol rewardhost_plugin"),
        ("-DTABLE=NULL", "expected a table"),
        ("-DCALL=NULL", "the table's 'call'"),
        ("-DAFTER=reply->data = NULL", "a null pointer"),
        ("-DAFTER=reply->size = 1ull << 40", "a result of at most"),
        ("-DAFTER=status = 77", "but got 77"),
    ],
)
def test_bad_libraries(host, c_backend, flag, message):
    with pytest.raises(PluginContract, match=f"'parrot' on backend '{c_backend}'.*{message}"):
        host.load(PLUGINS / "parrot.c", backend=c_backend, cflags=[flag]).score(TWO)


def test_a_longer_table_loads(host, c_backend):
    config = {"reply": msgpack.packb({"rewards": [True, 2], "novel": 1})}
    handle = host.load(PLUGINS / "parrot.c", backend=c_backend, cflags=["-DSIZE=64"], config=config)
    assert handle.score(TWO).rewards == [1, 2]


def test_an_error_from_c_is_never_read_as_a_result(host, c_backend):
    config = {"reply": msgpack.packb({"rewards": [1, 1]})}
    handle = host.load(PLUGINS / "parrot.c", backend=c_backend, cflags=["-DAFTER=status = RH_ERROR"], config=config)
    with pytest.raises(PluginFault) as caught:
        handle.score(TWO)
    assert caught.value.scores.rewards == [None, None]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def score(completion): return 1", "a module with neither"),
        ("def rewardhost_scoer(batch): ...", "'rewardhost_scoer' .did you mean 'rewardhost_score'"),
        ("from rewardhost import hookimpl\n@hookimpl\ndef score(batch): ...", "did you mean 'rewardhost_score'"),
        ("import rewardhost\n@rewardhost.reward(reads={'anwser': str})\ndef f(answer): ...", "did you mean 'answer'"),
        ("def rewardhost_score(bacth): ...", "bacth"),
        ("def rewardhost_score(batch, config=None): ...", "'config', which pluggy would never pass"),
        ("def rewardhost_score(batch): ...", "a list under 'rewards'"),
        ("def rewardhost_score(batch): return {'rewards': [1, 1], 'fault': []}", "only the keys"),
        ("def rewardhost_score(batch): ...\ndef rewardhost_describe(): ...", "a dict from rewardhost_describe"),
        ("def rewardhost_score(batch): ...\ndef rewardhost_describe(): return {'groupby': 'x'}", "'group_by'"),
        ("def rewardhost_score(batch): ...\ndef rewardhost_describe(): return {'independent': 1}", "independent"),
    ],
)
def test_bad_modules(host, write, python_backend, source, message):
    with pytest.raises(
        PluginContract, match=f"'hooks' on backend '{python_backend}'.*{message}".replace(".*", "(?s:.*)")
    ):
        host.load(write("hooks.py", source), backend=python_backend).score(TWO)


@pytest.mark.parametrize(
    ("lie", "message"),
    [
        ("garbage", "do not decode"),
        ("not a map", "a frame that holds a msgpack map"),
        ("empty", "a frame that holds a msgpack map"),
        ("trailing", "1 trailing bytes"),
        ("after the frame", "trailing bytes after its frame"),
        ("twice", "one reply to one request"),
        ("huge", "a length of 4294967280"),
        ("deep", "nesting past the limit"),
        ("other id", "the reply to request 1, but got one with the id 2"),
        ("no result", "either a result or an error"),
        ("both", "either a result or an error"),
        ("print", "the text 'debug: scoring"),
        ("truncated", "a whole frame"),
    ],
)
def test_bad_frames(host, lie, message):
    handle = liar(host, on_fault=0)
    with pytest.raises(PluginContract, match=f"'liar' on backend 'sidecar'.*{message}"):
        handle.score({"completion": ["a", lie]})
    assert handle.score(TWO).rewards == [1, 2]


@pytest.mark.parametrize(
    ("mode", "error", "message"),
    [
        ("text", PluginContract, "handshake.*Loading model"),
        ("version", PluginContract, "protocol version 1, but got 2"),
        ("description", PluginContract, "a valid description"),
        ("mute", LoadError, "no handshake within start_timeout"),
        ("dies", LoadError, "(?s)exited with status 1.*no licence file"),
        ("quits", (PluginBroken, PluginFault), "exited with status 0"),
    ],
)
def test_bad_handshakes(host, mode, error, message):
    with pytest.raises(error, match=message):
        liar(host, mode, start_timeout=0.3 if mode == "mute" else 60).score(TWO)
    assert liar(host).score(TWO).rewards == [1, 2]


@pytest.mark.parametrize(
    ("lie", "kind", "message"),
    [
        ("cut short", "crashed", "status 9"),
        ("error", "raised", "grader offline"),
        ("sleep", "timeout", "0.5 s"),
        ("trickle", "timeout", "0.5 s"),
    ],
)
def test_what_is_a_fault_and_no_breach(host, lie, kind, message):
    scores = liar(host, on_fault="skip", timeout=0.5).score({"completion": ["a", lie]})
    assert scores.rewards == [None, None]
    assert [(fault.row, fault.kind) for fault in scores.faults] == [(0, kind), (1, kind)]
    assert all(message in fault.message for fault in scores.faults)
