"""The header and the bundled rewards, as a compiler and its sanitizers see them."""

import io
import json
import os
import random
import shutil
import struct
import subprocess

import msgpack
import pytest
from support import PLUGINS, ROOT, read_rows, require

from rewardhost import PluginFault

SOURCES, FUZZ = ROOT / "c_plugins", ROOT / "tests" / "fuzz"
REWARDS = sorted(path.stem for path in SOURCES.glob("*.c"))
STRICT = [f"-I{SOURCES}", "-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Wshadow", "-Werror"]
SANITIZED = ["-std=c11", "-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
LIKE_ARM = ["-U__SSE2__", "-funsigned-char"]
TOKENS = [
    line[1:-1].decode("unicode_escape").encode("latin-1")
    for line in (FUZZ / "tokens.dict").read_bytes().splitlines()
    if line.startswith(b'"')
]


def run(*command, **settings):
    require(shutil.which(command[0]), f"there is no {command[0]}")
    done = subprocess.run(command, capture_output=True, **settings)
    assert done.returncode == 0 and not done.stderr, done.stderr.decode(errors="replace")
    return done.stdout


def sanitized(folder, *sources):
    """Builds a fuzzing harness, as a function from a list of inputs to their results."""
    program = folder / "harness"
    run(os.environ.get("CC", "cc"), *STRICT, *SANITIZED, ROOT / "tests" / "c" / "feed.c", *sources, "-o", program)

    def feed(inputs):
        output = io.BytesIO(run(program, input=b"".join(struct.pack("I", len(one)) + one for one in inputs)))
        return [output.read(*struct.unpack("I", output.read(4))) for _ in inputs]

    return feed


def damaged(payload, rng, count):
    for _ in range(count):
        copy = bytearray(payload)
        for _ in range(rng.randint(1, 4)):
            copy[rng.randrange(len(copy))] = rng.randrange(256)
        yield bytes(copy)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("flags", [[], LIKE_ARM], ids=["native", "like-arm"])
def test_rewards_compile_without_warnings(compiler, flags):
    run(compiler, "-std=c11", "-fsyntax-only", *STRICT, *flags, *SOURCES.glob("*.c"))


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
@pytest.mark.parametrize("standard", ["c++11", "c++20"])
def test_the_header_compiles_as_cpp(compiler, standard):
    run(compiler, f"-std={standard}", "-fsyntax-only", *STRICT, "-x", "c++", PLUGINS / "exact_match.c")


@pytest.mark.parametrize(
    ("use", "message"),
    [
        ("rh_str(row, 1)", "column 1 was never declared: rh_reads declared 1"),
        ("rh_number(row, -1)", "column -1 was never declared: rh_reads"),
        ("rh_column(row, 99)", "column 99 was never declared: rh_reads"),
        ("rh_put_int(rh_add(row, 0), 1)", "column 0 was never declared: rh_adds declared 0"),
        ("rh_put_int(rh_add(row, 99), 1)", "column 99 was never declared: rh_adds"),
    ],
)
def test_an_undeclared_column_is_an_error(host, tmp_path, use, message):
    source = tmp_path / "slip.c"
    source.write_text(f"""
        #include "rewardhost.h"
        static double score(rh_row *row) {{ {use}; return 1; }}
        REWARDHOST_PLUGIN(plugin) {{
            rh_name(plugin, "slip", "");
            rh_reads(plugin, "completion", "str");
            rh_scores_with(plugin, score);
        }}""")
    with pytest.raises(PluginFault, match=message):
        host.load(str(source)).score({"completion": ["a"]})


@pytest.fixture(scope="module")
def rewrite(tmp_path_factory):
    return sanitized(tmp_path_factory.mktemp("reader"), FUZZ / "reader.c")


@pytest.fixture(scope="module")
def suite(data):
    """Each encoding in msgpack-test-suite, with the value that the harness should write for it."""

    def unhex(text):
        return bytes.fromhex(text.replace("-", ""))

    def value(case):
        if "bignum" in case:
            return int(case["bignum"])
        if "binary" in case:
            return unhex(case["binary"])
        if "ext" in case:
            return [case["ext"][0], unhex(case["ext"][1])]
        if "timestamp" in case:
            return [-1, msgpack.Timestamp(*case["timestamp"]).to_bytes()]
        return next(value for key, value in case.items() if key != "msgpack")

    groups = json.loads((data / "msgpack-test-suite.json").read_text()).values()
    return {unhex(one): value(case) for group in groups for case in group for one in case["msgpack"]}


def test_every_encoding_is_read_and_written_again(rewrite, suite):
    assert [msgpack.unpackb(result) for result in rewrite(list(suite))] == list(suite.values())
    twice = rewrite([b"\x93" + encoding + encoding + b"\xc0" for encoding in suite])
    assert [msgpack.unpackb(result) for result in twice] == [[value, value, None] for value in suite.values()]


def test_no_part_of_an_encoding_is_a_value(rewrite, suite):
    whole = [*suite, *(b"\x92" + encoding * 2 for encoding in suite)]
    assert set(rewrite([encoding[:size] for encoding in whole for size in range(len(encoding))])) == {b""}


def test_sizes_on_each_side_of_a_change_of_encoding(rewrite):
    sizes = [0, 15, 16, 31, 32, 255, 256, 65535, 65536]
    values = [[["x" * size] * 3, b"x" * size, [0] * size, dict.fromkeys(map(str, range(size)))] for size in sizes]
    assert [msgpack.unpackb(result) for result in rewrite([msgpack.packb(value) for value in values])] == values


def test_the_reader_accepts_the_same_random_bytes_as_msgpack(rewrite):
    def is_one_value(message):
        unpacker = msgpack.Unpacker()
        unpacker.feed(message)
        try:
            unpacker.skip()
        except (msgpack.OutOfData, ValueError):
            return False
        return unpacker.tell() == len(message)

    rng = random.Random(0)
    messages = [rng.randbytes(rng.randrange(12)) for _ in range(20_000)]
    messages += damaged(msgpack.packb({"a": [1, -300, 2.5, "b" * 40, b"c", None, {"d": [[]]}]}), rng, 20_000)
    assert list(map(bool, rewrite(messages))) == list(map(is_one_value, messages))


@pytest.mark.parametrize("name", REWARDS)
def test_a_reward_under_sanitizers(tmp_path, name):
    feed, rng = sanitized(tmp_path, FUZZ / "reward.c", SOURCES / f"{name}.c"), random.Random(0)
    columns = {"prompt": ["<think>", None], "completion": [r"</think>\boxed{½}", "x" * 40], "answer": [["a", "b"], "1"]}
    payload = msgpack.packb({"rows": 2, "columns": columns})
    config = msgpack.packb({"opened": True, "tolerance": 1e-300, "n": 2, "think_open": "<t>", "words": "letters"})
    for mode, message in ((b"\0", payload), (b"\1", config)):
        assert feed([mode + message]) == [b"scored"]
        assert set(feed([mode + message[:size] for size in range(len(message))])) == {b""}
    feed([b"\0" + one for one in damaged(payload, rng, 3000)] + [b"\0" + rng.randbytes(30) for _ in range(1000)])

    pieces = [*TOKENS, *(bytes([c]) for c in b"  \n0123456789-.,/{}\\^_$x\xe2\xf0\x80")]
    texts = [bytes([rng.randrange(2, 256)]) + b"".join(rng.choices(pieces, k=rng.randrange(40))) for _ in range(5000)]
    assert set(feed(texts)) == {b"scored"}


@pytest.mark.heavy
@pytest.mark.parametrize("name", REWARDS)
def test_the_code_for_other_processors_gives_the_same_scores(host, data, name):
    rows = [row for file in ("gsm8k_long", "math_base", "summaries") for row in read_rows(data / f"{file}.jsonl")]
    batch = {column: [row[column] for row in rows] for column in ("prompt", "completion", "answer")}
    if name == "think_format":
        batch["completion"] = [f"<think>{text}</think><answer>1</answer>" for text in batch["completion"]]
    handles = (
        host.load(f"builtin:{name}", cflags=flags, on_fault="skip", max_fault_share=1)
        for flags in (STRICT, STRICT + LIKE_ARM)
    )
    native, portable = (handle.score(batch) for handle in handles)
    assert (native.rewards, native.columns) == (portable.rewards, portable.columns)
