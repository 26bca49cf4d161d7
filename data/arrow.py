"""Parquet and Arrow files, through pyarrow.

Both are read from a footer at their end, so where shards were joined, as by `cat`, pyarrow would see only one of them.
"""

import io
import json
import mmap
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import pairwise
from typing import IO, Any

from rewardhost.host.values import widened

from .rows import DataError, Rows

try:
    import pyarrow as pa
    import pyarrow.parquet as pq
except ImportError:
    raise DataError(
        'Parquet and Arrow need pyarrow. In the rewardhost checkout, run: pip install ".[tables]"'
    ) from None

_BATCH_ROWS = 256
_PARQUET, _ARROW = b"PAR1", b"ARROW1"

_Batches = Iterator[tuple[Any, float]]


def read_columnar(stream: IO[bytes], format: str, on_disk: bool) -> Iterator[tuple[Rows, float]]:
    """Rows, and the share of the file that has been read with them."""
    done = 0
    with ExitStack() as stack:
        if not on_disk:
            copy = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(stream, copy)
            copy.flush()
            stream = copy
        try:
            content = stack.enter_context(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ))
            for batch, share in (_parquet if format == "parquet" else _arrow)(stream, content):
                yield Rows(range(done + 1, done + 1 + len(batch)), _values(batch), None, batch.nbytes), share
                done += len(batch)
        except (pa.ArrowException, OSError, ValueError, KeyError, RecursionError) as error:
            raise DataError(f"it cannot be read as {format.title()}: {error}") from None


class _Shard(io.RawIOBase):
    """A stretch of a file, as a file. Unlike a slice of the memory map, what was read of it does not stay in memory."""

    def __init__(self, file: IO[bytes], start: int, end: int) -> None:
        self._file, self._start, self._size, self._at = file, start, end - start, 0

    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def read(self, size: int = -1) -> bytes:
        left = max(self._size - self._at, 0)
        self._file.seek(self._start + self._at)
        data = self._file.read(left if size < 0 else min(size, left))
        self._at += len(data)
        return data


def _parquet(file: IO[bytes], content: mmap.mmap) -> _Batches:
    ends = [len(content)]
    while ends[-1]:
        ends.append(_parquet_start(file, content, ends[-1]))
    for start, end in pairwise(reversed(ends)):
        shard = pq.ParquetFile(
            _Shard(file, start, end), buffer_size=1 << 20, pre_buffer=False, arrow_extensions_enabled=True
        )
        done = 0
        for batch in shard.iter_batches(_BATCH_ROWS, use_threads=False):
            done += len(batch)
            yield batch, (start + (end - start) * done / shard.metadata.num_rows) / len(content)


def _parquet_start(file: IO[bytes], content: mmap.mmap, end: int) -> int:
    """Where the shard that ends at `end` begins. Its footer gives its size, but for that of any indexes."""
    footer = pq.read_metadata(_Shard(file, 0, end))
    groups = map(footer.row_group, range(footer.num_row_groups))
    data = sum(group.column(index).total_compressed_size for group in groups for index in range(group.num_columns))
    seam = latest = max(end - data - footer.serialized_size - 3 * len(_PARQUET), 0)
    while (seam := content.rfind(_PARQUET * 2, 0, seam + len(_PARQUET))) >= 0:
        try:
            pq.read_metadata(_Shard(file, 0, seam + len(_PARQUET)))
        except (pa.ArrowException, OSError):
            continue  # those letters were some row's text
        return seam + len(_PARQUET)
    if latest and content[latest : latest + len(_PARQUET)] == _PARQUET:
        raise DataError("it is several Parquet files in one, and one of them is cut short")
    return 0


def _arrow(file: IO[bytes], content: mmap.mmap) -> _Batches:
    for batch, share in (_arrow_files if content[: len(_ARROW)] == _ARROW else _arrow_streams)(file, content):
        for start in range(0, len(batch), _BATCH_ROWS):
            yield batch.slice(start, _BATCH_ROWS), share


def _arrow_files(file: IO[bytes], content: mmap.mmap) -> _Batches:
    """The form that is also called Feather."""
    starts = [0]
    while (seam := content.find(_ARROW * 2 + b"\0\0\xff\xff\xff\xff", starts[-1])) >= 0:
        starts.append(seam + len(_ARROW))
    for start, end in pairwise([*starts, len(content)]):
        shard = pa.ipc.open_file(_Shard(file, start, end))
        for index in range(count := shard.num_record_batches):
            yield shard.get_batch(index), (start + (end - start) * (index + 1) / count) / len(content)


def _arrow_streams(file: IO[bytes], content: mmap.mmap) -> _Batches:
    """The form that Hugging Face's datasets writes."""
    rest = _Shard(file, 0, len(content))
    while rest.tell() < len(content):
        for batch in pa.ipc.open_stream(rest):
            yield batch, rest.tell() / len(content)


def _values(batch: Any) -> list[Any]:
    if len(set(batch.schema.names)) < batch.num_columns:
        raise DataError(f"two of its columns have the same name: {batch.schema.names}")
    table = pa.StructArray.from_arrays(batch.columns, fields=list(batch.schema))
    values: list[Any] = widened(table).to_pylist(maps_as_pydicts="strict" if "map<" in str(table.type) else None)
    return list(map(decode, values)) if (decode := _json_decoder(table.type)) else values


def _json_decoder(kind: Any) -> Callable[[Any], Any] | None:
    """What parses the parts of a value that have the type JSON, as datasets does for a trainer. None if it has none."""
    if isinstance(kind, pa.JsonType):
        return lambda value: None if value is None else json.loads(value)
    if pa.types.is_struct(kind):
        if fields := {field.name: decode for field in kind if (decode := _json_decoder(field.type))}:
            return lambda value: value and value | {name: decode(value[name]) for name, decode in fields.items()}
    elif pa.types.is_map(kind):
        if item := _json_decoder(kind.item_type):
            return lambda value: value and dict(zip(value, map(item, value.values()), strict=True))
    elif hasattr(kind, "value_type") and (element := _json_decoder(kind.value_type)):
        return lambda value: value and list(map(element, value))
    return None
