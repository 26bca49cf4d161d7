"""Scored rows as JSON Lines, in a file that appears whole or not at all."""

import gzip
import io
import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from typing import IO, Any

import msgspec

from rewardhost.host.errors import ConfigError
from rewardhost.host.scores import Fault, Scores

from .listing import format_of
from .rows import Row, Rows, encode, encode_each, members

Write = Callable[[bytes], object]

STDOUT = ("-", "/dev/stdout")  # opened by name, the second would lead to where plugins print


def render(rows: Rows, scores: Scores, names: set[str]) -> bytes:
    """Each row's own JSON with the results spliced on. `names` are the columns that the rows may have."""
    results = {"reward": scores.rewards, **scores.columns, "fault": _fault_column(scores)}
    lines = rows.lines
    if taken := names & results.keys():
        moved = _free_names(taken, names | results.keys())
        values = rows.values if lines is None else map(members, lines)
        lines = encode_each({moved.get(name, name): value for name, value in row.items()} for row in values)
    elif lines is None:
        lines = encode_each(rows.values)
    tails = _tails(results)
    if not all(rows.values):  # an empty object needs no comma
        tails = [tail if row else tail[1:] for row, tail in zip(rows.values, tails, strict=True)]
    pieces = tails * 2
    pieces[::2] = [line.rpartition(b"}")[0] for line in lines]
    pieces[1::2] = tails
    return b"".join(pieces)


def _tails(results: dict[str, list[Any]]) -> list[bytes]:
    """`,"reward":1.0,...}` and a newline, for each row."""
    try:
        objects = _encode_lines(list(map(_record(tuple(results)), *results.values())))
    except (ValueError, TypeError):
        rows = zip(*results.values(), strict=True)
        objects = b"".join(encode(dict(zip(results, row, strict=True))) + b"\n" for row in rows)
    return (b"," + objects[1:].replace(b"\n{", b"\n,")).splitlines(keepends=True)


_encode_lines = msgspec.json.Encoder().encode_lines


@lru_cache(16)
def _record(names: tuple[str, ...]) -> type:
    """A struct is made and encoded several times as fast as a dict."""
    fields = {f"field{index}": name for index, name in enumerate(names)}
    return msgspec.defstruct("Results", list(fields), rename=fields, gc=False)


def _free_names(names: set[str], taken: set[str]) -> dict[str, str]:
    moved = {}
    for name in sorted(names):
        free = name
        while free in taken:
            free = f"input.{free}"
        taken.add(free)
        moved[name] = free
    return moved


def _fault_column(scores: Scores) -> list[Row | None]:
    column: list[Row | None] = [None] * len(scores.rewards)
    for fault in scores.faults:
        if (first := column[fault.row]) is None:
            column[fault.row] = _spelled(fault)
        else:
            first.setdefault("also", []).append(_spelled(fault))
    return column


def _spelled(fault: Fault) -> Row:
    return {"step": fault.step, "kind": fault.kind, "message": fault.message}


@contextmanager
def open_output(path: str, stdout: IO[bytes], inputs: Iterable[os.stat_result]) -> Iterator[Write]:
    """`-` is `stdout`. A file takes its name only if the block ends well, and never that of one of `inputs`."""
    if format_of(path) != "json":
        raise ConfigError(f"the output is JSON Lines, which {path!r} would misname; end it with .jsonl")
    existing = None
    with suppress(FileNotFoundError):
        existing = os.fstat(stdout.fileno()) if path in STDOUT else os.stat(path)
    regular = existing is None or stat.S_ISREG(existing.st_mode)
    if existing and regular and any(os.path.samestat(existing, used) for used in inputs):
        raise in_use(path)
    with ExitStack() as stack:
        if path in STDOUT:
            file: IO[bytes] = stack.enter_context(_writer(stdout.fileno(), "standard output", closefd=False))
        elif regular:
            file = stack.enter_context(whole_file(path))
        else:
            file = stack.enter_context(_writer(path, path))
        if path.endswith(".gz"):
            yield stack.enter_context(gzip.GzipFile("", "wb", 1, file, mtime=0)).write
        else:
            yield _to_terminal(file) if file.isatty() else file.write
        file.flush()


@contextmanager
def _naming(name: str) -> Iterator[None]:
    """The system's error for a full disk names no file, and that for a rename names the hidden one."""
    try:
        yield
    except OSError as error:
        error.filename = name
        raise


class _NamedFile(io.FileIO):
    def write(self, data: Any) -> int:
        with _naming(self.name):
            return super().write(data)


def _writer(file: str | int, name: str, closefd: bool = True) -> io.BufferedWriter:
    raw = _NamedFile(file, "wb", closefd)
    raw.name = name
    return io.BufferedWriter(raw)


def in_use(path: str) -> ConfigError:
    return ConfigError(f"the output {path!r} is a file that this command reads; choose another")


def _to_terminal(file: IO[bytes]) -> Write:
    """JSON need not escape DEL and the C1 controls, but a terminal acts on them."""

    def write(rows: bytes) -> None:
        file.write(re.sub(rb"\x7f|\xc2[\x80-\x9f]", lambda found: b"\\u%04x" % found[0][-1], rows))
        file.flush()

    return write


@contextmanager
def whole_file(path: str) -> Iterator[IO[bytes]]:
    """Where it can, the file has no name while it is written, so that not even SIGKILL leaves a part of it."""
    folder, name = os.path.split(os.path.realpath(path))
    partial = f".{name[:60]}.{os.urandom(4).hex()}.partial"
    with ExitStack() as stack:
        try:
            at = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, at)
            try:
                descriptor = os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666)
            except (OSError, AttributeError):
                descriptor = os.open(partial, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o666, dir_fd=at)
        except OSError as error:
            raise ConfigError(f"cannot write {path!r}: {error.strerror}") from None
        try:
            with _writer(descriptor, path) as file:
                with suppress(FileNotFoundError):  # a private file stays private
                    os.fchmod(descriptor, stat.S_IMODE(os.stat(path).st_mode))
                yield file
                file.flush()
                with _naming(path):
                    if os.path.exists(path):  # or a power cut could leave neither the old file nor the new
                        os.fsync(descriptor)
                    if not os.fstat(descriptor).st_nlink:
                        os.link(f"/proc/self/fd/{descriptor}", partial, dst_dir_fd=at)
                    file.close()
                    os.replace(partial, name, src_dir_fd=at, dst_dir_fd=at)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(partial, dir_fd=at)
