"""The files that a folder or a pattern stands for, and the format that a file's name tells."""

import glob
import logging
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath

import msgspec

from .rows import DataError

TABLES = ("csv", "tsv")
COLUMNAR = ("parquet", "arrow")
_SUFFIXES = {
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "json"),
    **dict.fromkeys((".tsv", ".tab"), "tsv"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".arrow", ".arrows", ".feather", ".ipc"), "arrow"),
    ".csv": "csv",
}
# What Hugging Face, Spark and desktops keep beside the shards.
_NO_DATA = re.compile(r"[._].*|dataset_infos?\.json|cache-\w+\.arrow|readme.*|licen[cs]e.*|.*\.(md|lock)", re.I)

# It has no handler of its own, so where logging is not set up, Python prints its warnings to stderr.
log = logging.getLogger("rewardhost.data")


class _Shard(msgspec.Struct):
    filename: str


class _State(msgspec.Struct):
    """The state.json of `Dataset.save_to_disk`."""

    shards: list[_Shard] = msgspec.field(name="_data_files")


def _suffix(path: str) -> str:
    return PurePath(path.lower().removesuffix(".gz")).suffix


def format_of(path: str) -> str:
    return _SUFFIXES.get(_suffix(path), "json")


def files_of(source: str, format: str | None) -> list[str]:
    """A name that exists is never taken for a pattern."""
    if os.path.isdir(source):
        return _data_files(source, format)
    if os.path.lexists(source) or glob.escape(source) == source:
        return [source]
    matches = _in_order(glob.glob(os.path.expanduser(source), recursive=True))
    if not matches:
        raise DataError(f"no file matches {source!r}")
    files = (file for match in matches for file in (_data_files(match, format) if os.path.isdir(match) else [match]))
    return list(dict.fromkeys(files))  # `**` gives both a folder and what it holds


def _in_order(paths: Iterable[str]) -> list[str]:
    """By name, with step_2 before step_10."""
    return sorted(paths, key=lambda path: (re.sub("[0-9]+", lambda digits: digits[0].zfill(20), path), path))


def _data_files(folder: str, format: str | None) -> list[str]:
    wanted = {"jsonl": "json"}.get(format or "", format)
    files: list[str] = []
    others: list[str] = []
    for path in _walk(Path(folder)):
        named = _SUFFIXES.get(_suffix(path))
        (files if named and wanted in (None, named) else others).append(path)
    if not files:
        pattern = os.path.join(folder, "*")
        raise DataError(f"the folder {folder} has no {format or 'data'} files; to read others, give {pattern!r}")
    if others:
        more = f" and {len(others) - 1:,} more" if others[1:] else ""
        log.warning("Left out, since the name is not that of a %s file: %r%s", format or "data", others[0], more)
    return files


def _walk(folder: Path) -> Iterator[str]:
    if (folder / "dataset_dict.json").exists():
        splits = _in_order(str(state.parent) for state in folder.glob("*/state.json"))
        if len(splits) > 1:  # scoring the test set with the training set is hardly ever meant
            raise DataError(f"{folder} is a data set of several splits; name those to read: {' '.join(splits)}")
        for split in splits:
            yield from _walk(Path(split))
    elif (state := folder / "state.json").exists() and (folder / "dataset_info.json").exists():
        try:
            shards = msgspec.json.decode(state.read_bytes(), type=_State).shards
        except msgspec.DecodeError as error:
            raise DataError(f"{state} does not list a saved data set's files: {error}") from None
        yield from (str(folder / shard.filename) for shard in shards)
    else:
        for name in _in_order(os.listdir(folder)):
            if not _NO_DATA.fullmatch(name):
                yield from _walk(folder / name) if (folder / name).is_dir() else [str(folder / name)]
