"""Cameras in Arrow and Parquet columns, whose cells are encoded pictures or flat lists."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mrfil_ray.data.frames import Frames
from mrfil_ray.data.readers.encoded import decoded
from mrfil_ray.errors import UserError
from mrfil_ray.images import upright

Column = tuple[str, ...]
"""A column's name, and those of the dictionaries' parts within it."""
BATCH = 8


def batches(path: Path, column: Column, first: int) -> Iterator[tuple[int, pa.RecordBatch]]:
    """Each with the number of its first row. Parquet's row groups before `first` are skipped."""
    if path.suffix == ".arrow":
        with pa.memory_map(str(path)) as source:
            file, start = pa.ipc.open_file(source), 0
            for i in range(file.num_record_batches):
                yield start, (batch := file.get_batch(i))
                start += len(batch)
        return
    with pq.ParquetFile(path, pre_buffer=False, buffer_size=2**20) as file:
        sizes = [file.metadata.row_group(i).num_rows for i in range(file.num_row_groups)]
        skipped = int(np.searchsorted(np.cumsum(sizes), first, "right"))
        groups, start = range(skipped, len(sizes)), sum(sizes[:skipped])
        for batch in file.iter_batches(BATCH, groups, [".".join(column)], use_threads=False):
            yield start, batch
            start += len(batch)


def cell_frames(
    path: Path, column: Column, shape: tuple[int, ...], numbers: np.ndarray
) -> Iterator[np.ndarray]:
    for start, batch in batches(path, column, numbers[0]):
        low, high = np.searchsorted(numbers, [start, start + len(batch)])
        cells = batch[column[0]]
        for part in column[1:]:
            cells = cells.field(part)
        for row in (numbers[low:high] - start).tolist():
            if not (cell := cells[row]).is_valid:
                raise UserError(f"Row {start + row} (from 0) holds no image.")
            if isinstance(cell, pa.BinaryScalar):
                yield decoded(cell.as_py(), upright(shape))
            else:
                yield cell.values.to_numpy().astype(np.uint8, casting="safe").reshape(shape)
        if high == len(numbers):
            return


def column_frames(sizes: dict[Path, int], column: Column, shape: Sequence[int]) -> Frames:
    """`sizes` has each file's number of rows, and `shape` is one frame's, as it is stored."""
    return Frames.join(
        [
            Frames.lazy(
                f"{path}, {'/'.join(column)}",
                (size, *shape),
                partial(cell_frames, path.absolute(), column, tuple(shape)),
            )
            for path, size in sizes.items()
        ]
    )
