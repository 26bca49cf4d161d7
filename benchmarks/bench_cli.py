"""Each command and each file format as a whole process, beside the script that a user would otherwise write."""

import csv
import gzip
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

from .harness import DATA, Result, medians, read, verl_scorer_path

REWARDHOST = str(Path(sys.executable).with_name("rewardhost"))
SCRIPT = "a script with verl's flexible scorer"
NUMERIC = ("--plugin", "builtin:numeric_answer")

_READ = {
    "jsonl": "rows = map(json.loads, open(path))",
    "jsonl.gz": "import gzip; rows = map(json.loads, gzip.open(path, 'rt'))",
    "json": "rows = json.load(open(path))",
    "csv": "import csv; rows = csv.DictReader(open(path, newline=''))",
    "tsv": "import csv; rows = csv.DictReader(open(path, newline=''), delimiter='\\t')",
    "parquet": "import pyarrow.parquet as pq\n"
    "rows = (row for batch in pq.ParquetFile(path).iter_batches(1024) for row in batch.to_pylist())",
}
_SCORE = """
import json, runpy, sys
scorer, path, output = sys.argv[1:]
compute_score = runpy.run_path(scorer)["compute_score"]
{read}
with open(output, "w") as out:
    for row in rows:
        row["reward"] = compute_score(row["completion"]{text}, row["answer"], method="flexible")
        out.write(json.dumps(row) + "\\n")
"""
_DIFF = """
import json, sys
old, new = (map(json.loads, open(path)) for path in sys.argv[1:])
changes = [(abs(a["reward"] - b["reward"]), line, b["completion"]) for line, (a, b) in enumerate(zip(old, new), 1)
           if a["reward"] != b["reward"]]
print(json.dumps({"changed": len(changes), "changes": sorted(changes, reverse=True)[:20]}))
"""
# A child's peak memory starts at that of the process it was forked from, so a small one starts it.
_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6)
"""


def python(code: str, *arguments: object) -> list[Any]:
    return [sys.executable, "-c", code, *arguments]


def output_of(command: list[Any]) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def race(
    work: str,
    beside: str,
    commands: tuple[list[Any], list[Any]],
    check: Callable[[str, str], bool],
    repeats: int = 3,
    before: Callable[[], object] = lambda: None,
    **target: float,
) -> Result:
    sides = [lambda _, command=command: output_of(command) for command in commands]
    ours, peer = medians(sides, before, check, repeats)
    return Result(work, beside, ours * 1e3, peer * 1e3, "ms", **target)


def save(path: Path, rows: Iterable[dict[str, Any]]) -> None:
    kind = path.name.partition(".")[2]
    if kind == "parquet":
        import pyarrow as pa
        import pyarrow.parquet as pq

        return pq.write_table(pa.Table.from_pylist(list(rows)), path)
    with gzip.open(path, "wt", 1) if kind == "jsonl.gz" else open(path, "w", newline="") as file:
        if kind == "json":
            file.write(json.dumps(list(rows)))
        elif kind in ("csv", "tsv"):
            rows = list(rows)
            writer = csv.DictWriter(file, list(rows[0]), delimiter="," if kind == "csv" else "\t")
            writer.writeheader()
            writer.writerows(rows)
        else:
            file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def cycled(rows: list[dict[str, Any]], count: int) -> Iterator[dict[str, Any]]:
    return itertools.islice(itertools.cycle(rows), count)


def mean_reward(path: Path, count: int) -> float:
    """Of the first rows, once the file is known to have them all."""
    with open(path, "rb") as lines:
        first = [json.loads(line)["reward"] for line in itertools.islice(lines, 2638)]
        assert len(first) + sum(1 for _ in lines) == count
    return statistics.fmean(first)


def scoring_commands(data: Path, text: str = "") -> tuple[list[Any], list[Any]]:
    script = _SCORE.format(read=_READ[data.name.partition(".")[2]], text=text)
    return (
        [REWARDHOST, "score", data, *NUMERIC, "-o", data.with_name("ours.jsonl")],
        python(script, verl_scorer_path(), data, data.with_name("peer.jsonl")),
    )


def scoring(work: str, data: Path, count: int, text: str = "", repeats: int = 2, **target: float) -> Result:
    outputs = [data.with_name(name) for name in ("ours.jsonl", "peer.jsonl")]
    # Replacing a file makes some file systems write it out at once, so each side starts without one.
    turns = itertools.cycle(outputs)

    def check(*printed: str) -> bool:
        # The two scorers have different rules, which part ways on a few rows.
        ours, peer = (mean_reward(output, count) for output in outputs)
        return abs(ours - peer) < 0.15 and (ours > 0 or count == 1)

    commands = scoring_commands(data, text)
    return race(work, SCRIPT, commands, check, repeats, lambda: next(turns).unlink(missing_ok=True), **target)


def a_million_rows(folder: Path) -> Iterator[Result]:
    with open(DATA / "gsm8k.jsonl", "rb") as lines, open(data := folder / "rows.jsonl", "wb") as file:
        file.writelines(itertools.islice(itertools.cycle(lines), 1_000_000))
    yield scoring("`score -o`, a million GSM8K rows", data, 1_000_000, repeats=1, target=4)
    peak = float(output_of(python(_PEAK, *scoring_commands(data)[0])))
    yield Result("the same, peak memory", "the limit", peak, 100, "MB", at_most=1)


def formats(folder: Path) -> Iterator[Result]:
    for kind, count in [("jsonl", 1), ("jsonl", 64), *itertools.product(_READ, (1024, 100_000))]:
        save(data := folder / f"rows.{kind}", cycled(read("gsm8k.jsonl"), count))
        yield scoring(f"`score -o`, .{kind}, {count:,} row{'s' * (count > 1)}", data, count)


def texts(folder: Path) -> Iterator[Result]:
    short, data = read("gsm8k.jsonl"), folder / "rows.jsonl"
    save(data, cycled(read("gsm8k_long.jsonl"), 20_000))
    yield scoring("`score -o`, 20,000 long rows", data, 20_000)
    foreign = str.maketrans("aeinorst", "答案是四éжßק")
    save(data, cycled([row | {"completion": row["completion"].translate(foreign)} for row in short], 100_000))
    yield scoring("`score -o`, 100,000 non-ASCII rows", data, 100_000)
    roles = {"prompt": "user", "completion": "assistant"}
    chats = [row | {name: [{"role": role, "content": row[name]}] for name, role in roles.items()} for row in short]
    save(data, cycled(chats, 100_000))
    yield scoring("`score -o`, 100,000 chat rows", data, 100_000, text='[-1]["content"]')


def other_commands(folder: Path) -> Iterator[Result]:
    data, old, new = (folder / f"{name}.jsonl" for name in ("rows", "old", "new"))
    for count in (1024, 100_000):
        save(data, cycled(read("gsm8k.jsonl"), count))
        output_of([REWARDHOST, "score", data, *NUMERIC, "-o", old, "--run", f"run{count}"])
        output_of([REWARDHOST, "score", data, *NUMERIC, "-o", new, "--set", "config.tolerance=1"])
        yield race(
            f"`diff`, {count:,} rows",
            "a script of `json.loads` and `sorted`",
            ([REWARDHOST, "diff", old, new, "--json"], python(_DIFF, old, new)),
            lambda ours, peer: json.loads(ours)["changed"] == json.loads(peer)["changed"] > 0,
        )
        yield race(
            f"`replay -o`, {count:,} rows",
            "scoring again with that script",
            ([REWARDHOST, "replay", f"run{count}", "-o", new], scoring_commands(data)[1]),
            lambda ours, peer, count=count: mean_reward(new, count) == mean_reward(old, count),
        )

    (config := folder / "run.toml").write_text('[[step]]\nname = "correct"\nplugin = "builtin:numeric_answer"\n')
    for arguments, printed, target in [
        (["--help"], "Usage", {"at_most": 1.2}),
        (["include"], "c_plugins", {}),
        (["runs"], "run1024", {}),
        (["plugins", "numeric_answer"], "tolerance", {}),
        (["plan", "--config", config, data], "fit", {}),
        (["check", "builtin:numeric_answer"], "no findings", {}),
        (["build", "builtin:numeric_answer", "-o", folder / "built.so"], "built.so", {}),
    ]:
        commands = [REWARDHOST, *arguments], python("import pydantic")
        yield race(
            f"`{arguments[0]}`",
            '`python -c "import pydantic"`',
            commands,
            lambda ours, peer, printed=printed: printed in ours,
            21 if target else 3,
            **target,
        )


def run() -> Iterator[Result]:
    for group in (a_million_rows, formats, texts, other_commands):
        with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ):
            # Bytecode is cached for both sides, as it is in an installed package.
            os.environ.update(REWARDHOST_CACHE_DIR=folder, PYTHONPYCACHEPREFIX=folder, PYTHONDONTWRITEBYTECODE="")
            yield from group(Path(folder))
