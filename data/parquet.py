"""Parquet files, through pyarrow."""

from collections.abc import Iterator
from typing import IO, Any

from .rows import DataError, Rows

try:
    import pyarrow as pa
    import pyarrow.parquet as pq
except ImportError:
    raise DataError('Parquet needs pyarrow. In the rewardhost checkout, run: pip install ".[tables]"') from None


def read_parquet(stream: IO[bytes]) -> Iterator[tuple[Rows, float]]:
    """Rows, and the share of the file that has been read with them."""
    done = 0
    try:
        file = pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
        schema = file.schema_arrow
        if len(set(schema.names)) < len(schema.names):
            raise DataError(f"two of its columns have the same name: {schema.names}")
        # Widened directly, a float32 gold answer of 0.1 would become 0.10000000149011612.
        spelled, wide = (pa.schema(_plain(pa.struct(schema), narrow)) for narrow in (pa.string(), pa.float64()))
        for batch in file.iter_batches(256, use_threads=False):
            values = (batch if spelled == schema else batch.cast(spelled).cast(wide)).to_pylist()
            rows = Rows(range(done + 1, done + 1 + len(values)), values, None, batch.nbytes)
            done += len(values)
            yield rows, done / file.metadata.num_rows
    except (pa.ArrowException, OSError, ValueError) as error:
        raise DataError(f"it cannot be read as Parquet: {error}") from None


def _plain(kind: Any, narrow: Any) -> Any:
    """A type with `narrow` for each float32 in it, and text for the nanoseconds that Python cannot hold."""
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_plain(field.type, narrow)) for field in kind])
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        inner = _plain(kind.value_type, narrow)
        return kind if inner == kind.value_type else pa.large_list(inner)
    if pa.types.is_float32(kind):
        return narrow
    return pa.string() if getattr(kind, "unit", None) == "ns" else kind
