"""Parquet files, through pyarrow."""

from collections.abc import Iterator
from typing import IO

from rewardhost.host.values import widened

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
        for batch in file.iter_batches(256, use_threads=False):
            values = widened(pa.StructArray.from_arrays(batch.columns, fields=list(schema))).to_pylist()
            rows = Rows(range(done + 1, done + 1 + len(values)), values, None, batch.nbytes)
            done += len(values)
            yield rows, done / file.metadata.num_rows
    except (pa.ArrowException, OSError, ValueError) as error:
        raise DataError(f"it cannot be read as Parquet: {error}") from None
