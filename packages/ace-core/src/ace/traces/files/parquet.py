"""The rows of a Parquet file, which is what some tools' bulk exports are."""

from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from ace.errors import TraceError
from ace.traces.plain import Json, to_plain

MAGIC = b"PAR1"
_ROWS_AT_ONCE = 256


def check_installed() -> None:
    if find_spec("pyarrow") is None:
        raise TraceError("Reading Parquet needs an extra. Nothing was read. Install `ace-engine-core[parquet]`.")


def parquet_rows(path: Path | None) -> Iterator[tuple[int, Json]]:
    """Each row with its number. Null cells are left out."""
    check_installed()
    if path is None:
        raise TraceError("Parquet is read from its end, so it cannot come through a pipe or gzip. Name the file.")
    import pyarrow as pa
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            # Python's times have no nanoseconds.
            schema = pa.schema(
                each.with_type(pa.timestamp("us")) if pa.types.is_timestamp(each.type) else each
                for each in file.schema_arrow
            )
            batches = (batch.cast(schema, safe=False) for batch in file.iter_batches(_ROWS_AT_ONCE))
            rows = (row for batch in batches for row in batch.to_pylist(maps_as_pydicts="lossy"))
            for number, row in enumerate(rows, 1):
                yield number, to_plain({name: value for name, value in row.items() if value is not None})
    except (pa.ArrowException, ValueError, OverflowError) as error:
        raise TraceError(f"It is damaged, or is not Parquet ({error}).") from error
