"""Apache Parquet tables."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from eefstream.formats.extras import convert_library_errors, import_extra
from eefstream.formats.tables.frames import read_frames
from eefstream.setting_groups import InputSettings
from eefstream.streams import BLOCK_SAMPLES, Block, StreamStateChange

_BUFFER_BYTES = 2**16  # per column; without a buffer, a whole row group is read at once
_MIN_BATCH_ROWS = 1024
_UNNAMED_INDEX_PREFIX = "__index_level_"


def _read_batches(parquet_file: Any, path: Path) -> Iterator[pd.DataFrame]:
    column_count = max(len(parquet_file.schema_arrow), 1)
    row_count, start = max(BLOCK_SAMPLES // column_count, _MIN_BATCH_ROWS), 0
    with convert_library_errors(path, "Parquet"):
        for batch in parquet_file.iter_batches(row_count, use_threads=False):
            # Without the metadata, an index that pandas has stored is an ordinary column.
            frame = batch.to_pandas(ignore_metadata=True)
            frame.index = pd.RangeIndex(start, start + len(frame))
            start += len(frame)
            yield frame.rename(columns=_rename_index_column)


def _rename_index_column(heading: str) -> str:
    return "index" if heading.startswith(_UNNAMED_INDEX_PREFIX) else heading


def read_parquet(
    path: Path, name: str, settings: InputSettings
) -> Iterator[Block | StreamStateChange]:
    """Yield the table at `path` as blocks of the stream `name`, with the options in `settings`."""
    parquet = import_extra("pyarrow.parquet", "parquet", path)
    with convert_library_errors(path, "Parquet"):
        parquet_file = parquet.ParquetFile(path, buffer_size=_BUFFER_BYTES, pre_buffer=False)
    with parquet_file:
        frames, row_count = _read_batches(parquet_file, path), parquet_file.metadata.num_rows
        yield from read_frames(frames, path, name, settings, row_count=row_count)
