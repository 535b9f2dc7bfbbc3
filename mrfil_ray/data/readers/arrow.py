"""Arrow and Parquet: plain tables, and imitation's and RLlib's folders."""

from collections.abc import Collection, Iterator, Sequence
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from mrfil_ray.data.assemble import assemble
from mrfil_ray.data.demonstrations import Demonstrations
from mrfil_ray.data.log import Log
from mrfil_ray.data.readers import rllib, table
from mrfil_ray.data.readers.arrow_frames import Column
from mrfil_ray.data.readers.cells import holds_dates
from mrfil_ray.data.readers.columns import roles
from mrfil_ray.data.readers.episodic import from_episodes, numbered
from mrfil_ray.data.reading import Reading
from mrfil_ray.data.values import check_nesting, check_size
from mrfil_ray.errors import UserError

BATCH = 16_384


def values(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """A column of numbers or lists, with a row per row. An empty cell of numbers is NaN."""
    array = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    if isinstance(array, pa.ExtensionArray):
        return values(array.storage)
    if pa.types.is_struct(array.type):
        raise UserError("A column is a list of dictionaries. Save their parts as columns.")
    if not hasattr(array, "flatten"):
        return np.asarray(array.to_numpy(zero_copy_only=False))
    if array.null_count:
        if array.null_count == len(array):
            raise UserError("A column that should hold vectors is empty.")
        filled = values(array.drop_null())
        whole = np.full((len(array), filled.shape[1]), np.nan, np.float32)
        whole[values(array.is_valid())] = filled
        return whole
    if not pa.types.is_fixed_size_list(array.type):
        sizes = values(array.value_lengths())
        if (odd := sizes != sizes[:1]).any():
            raise UserError(f"It is ragged: vectors of {sizes[0]} and {sizes[odd][0]} numbers.")
    return values(array.flatten()).reshape(len(array), -1 if len(array) else 0)


def paths_of(fields: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    """The columns of a schema, with each part of a dictionary as a column of its own."""
    check_nesting("/".join(path), len(path))
    for field in fields:
        if pa.types.is_struct(field.type):
            yield from paths_of(field.type, (*path, field.name))
        else:
            yield (*path, field.name)


def column_at(rows: pa.Table | pa.RecordBatch, path: tuple[str, ...]) -> np.ndarray:
    column = rows[path[0]]
    return values(pc.struct_field(column, list(path[1:])) if path[1:] else column)


def declared(file: pq.ParquetFile, images: Collection[Column] = ()) -> int:
    """Counted in values too, since constant columns take no room until they are decoded."""
    groups = [file.metadata.row_group(i) for i in range(file.num_row_groups)]
    chunks = [group.column(i) for group in groups for i in range(group.num_columns)]
    unread = tuple(".".join((*column, "")) for column in images)
    chunks = [chunk for chunk in chunks if not f"{chunk.path_in_schema}.".startswith(unread)]
    return sum(max(4 * chunk.num_values, chunk.total_uncompressed_size) for chunk in chunks)


def read_parquet(paths: Sequence[Path], reading: Reading) -> Demonstrations:
    """Files that are parts of one table, across which an episode may run."""
    if pq.read_schema(paths[0]).names == ["item"]:
        check_total(paths)
        return rllib.from_items((pq.read_table(path)["item"] for path in paths), reading)
    return assemble(parquet_log(paths, reading), reading)


def check_total(paths: Sequence[Path], images: Collection[Column] = ()) -> None:
    check_size(sum(declared(pq.ParquetFile(path), images) for path in paths))


def parquet_log(
    paths: Sequence[Path], reading: Reading, images: Collection[Column] = (), filmed: bool = False
) -> Log:
    """`images` are columns that are left to the caller. `filmed` says that it has cameras."""
    check_total(paths, images)
    schema = pq.read_schema(paths[0])
    if {"eps_id", "obs"} <= set(schema.names):
        paths = written_once(paths, reading)
    columns = [column for column in paths_of(schema) if column[:1] not in images]
    names = ["/".join(path) for path in columns]
    fields = [schema.field(path[0]) for path in columns]
    found = roles(
        names,
        reading.options.columns,
        dated=lambda i: has_dates(paths[0], fields[i]),
        filmed=filmed,
    )
    wanted = table.in_use(found)

    def batches() -> Iterator[table.Batch]:
        tops = list(dict.fromkeys(columns[i][0] for i in wanted))
        for path in paths:
            for batch in pq.ParquetFile(path, pre_buffer=False).iter_batches(BATCH, columns=tops):
                yield {i: column_at(batch, columns[i]) for i in wanted}

    count = sum(pq.read_metadata(path).num_rows for path in paths)
    return table.gather(found, names, count, batches(), reading)


def has_dates(path: Path, field: pa.Field) -> bool:
    if not (pa.types.is_string(field.type) or pa.types.is_large_string(field.type)):
        return bool(pa.types.is_timestamp(field.type))
    batch = next(pq.ParquetFile(path).iter_batches(100, columns=[field.name]), None)
    return batch is not None and holds_dates(pd.Series(values(batch[0])))


def written_once(paths: Sequence[Path], reading: Reading) -> list[Path]:
    """RLlib's recorder writes a folder at a time, by default with the last one's rows again."""
    writes = [list(own) for _, own in groupby(paths, lambda path: path.parent)]
    if len(writes) == 1:
        return writes[0]
    rows = (pq.read_table(own, columns=["eps_id", "obs"], partitioning=None) for own in writes)
    kept = []
    for own, (earlier, later) in zip(writes, pairwise(rows), strict=False):
        if later.slice(0, len(earlier)).equals(earlier):
            reading.count(rllib.REPEATED, len(earlier), own[0].parent.name)
        else:
            kept += own
    return kept + writes[-1]


def read_imitation(paths: Sequence[Path], reading: Reading) -> Demonstrations:
    """A row per episode. `terminal` is true on time-outs too, so it marks no termination."""
    check_size(sum(path.stat().st_size for path in paths))
    rows = pa.concat_tables(pa.ipc.open_stream(pa.memory_map(str(p))).read_all() for p in paths)
    if not {"obs", "acts"} <= set(rows.column_names):
        raise UserError(f"It has the columns {', '.join(rows.column_names)}, not obs and acts.")
    names = [name for name in ("obs", "acts", "rews") if name in rows.column_names]
    reading.ignore(name for name in rows.column_names if name not in names)
    episodes = ({name: values(rows[name][i].values) for name in names} for i in range(len(rows)))
    return from_episodes(numbered(episodes), reading)


def from_rllib(path: Path) -> bool:
    return not {"item", "eps_id"}.isdisjoint(pq.read_schema(path).names)
