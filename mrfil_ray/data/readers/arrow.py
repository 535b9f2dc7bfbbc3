"""Arrow and Parquet: plain tables, LeRobot, Minari, and imitation's and RLlib's folders."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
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
from mrfil_ray.data.readers import natural, rllib, table
from mrfil_ray.data.readers.arrays import Arrays, Unread, sorted_keys
from mrfil_ray.data.readers.cells import holds_dates
from mrfil_ray.data.readers.columns import roles
from mrfil_ray.data.readers.episodic import from_episodes, numbered
from mrfil_ray.data.readers.picking import read_and_pick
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


def declared(file: pq.ParquetFile) -> int:
    """Counted in values too, since constant columns take no room until they are decoded."""
    groups = [file.metadata.row_group(i) for i in range(file.num_row_groups)]
    chunks = [group.column(i) for group in groups for i in range(group.num_columns)]
    return sum(max(4 * chunk.num_values, chunk.total_uncompressed_size) for chunk in chunks)


def read_parquet(paths: Sequence[Path], reading: Reading) -> Demonstrations:
    """Files that are parts of one table, across which an episode may run."""
    check_size(sum(declared(pq.ParquetFile(path)) for path in paths))
    schema = pq.read_schema(paths[0])
    if schema.names == ["item"]:
        return rllib.from_items((pq.read_table(path)["item"] for path in paths), reading)
    if {"eps_id", "obs"} <= set(schema.names):
        paths = written_once(paths, reading)
    columns = list(paths_of(schema))
    names = ["/".join(path) for path in columns]
    fields = [schema.field(path[0]) for path in columns]
    found = roles(names, reading.options.columns, dated=lambda i: has_dates(paths[0], fields[i]))
    wanted = table.in_use(found)

    def batches() -> Iterator[table.Batch]:
        tops = list(dict.fromkeys(columns[i][0] for i in wanted))
        for path in paths:
            for batch in pq.ParquetFile(path, pre_buffer=False).iter_batches(BATCH, columns=tops):
                yield {i: column_at(batch, columns[i]) for i in wanted}

    count = sum(pq.read_metadata(path).num_rows for path in paths)
    return assemble(table.gather(found, names, count, batches(), reading), reading)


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


def read_lerobot(folder: Path, paths: Sequence[Path], reading: Reading) -> Demonstrations:
    """Its meta/info.json may name the numbers in each vector."""
    features = json.loads((folder / "meta" / "info.json").read_bytes()).get("features", {})
    names = {}
    for field, key in (("observation_names", "observation.state"), ("action_names", "action")):
        given = features.get(key, {}).get("names") or []
        groups = given.values() if isinstance(given, dict) else [given]
        names[field] = tuple(str(n) for own in groups if isinstance(own, list) for n in own)

    def read(reading: Reading) -> Demonstrations:
        demos = read_parquet(paths, reading)
        known: dict[str, Any] = {}
        for field, own in names.items():
            role = field.replace("_names", "s")
            size = getattr(demos, role).shape[1]
            if role == "observations":
                size = demos.layout.get("agent_pos", size)
            if role not in reading.options.columns and len(set(own)) == size:
                known[field] = own + getattr(demos, field)[size:]
        return replace(demos, **known)

    return read_and_pick(read, [name for own in names.values() for name in own], reading)


def read_minari(folder: Path, reading: Reading) -> Demonstrations:
    """A folder per episode. All columns but the observations and infos end in a row of padding."""

    def episodes() -> Iterator[tuple[str, Arrays]]:
        size = 0
        for part in sorted((p for p in folder.iterdir() if p.name.isdigit()), key=natural):
            tables = []
            for path in sorted(part.glob("part-*"), key=natural):
                if path.suffix == ".parquet":
                    file = pq.ParquetFile(path)
                    check_size(size := size + declared(file))
                    tables.append(file.read(use_threads=False))
                else:
                    check_size(size := size + path.stat().st_size)
                    tables.append(pa.ipc.open_file(path).read_all())
            if not tables:
                raise UserError(f"episode {part.name} has no data file. Was it cut short?")
            whole, arrays = pa.concat_tables(tables), {}
            for column in paths_of(whole.schema):
                rows = whole if column[0] in ("observations", "infos") else whole[:-1]
                arrays["/".join(column)] = Unread((len(rows),), partial(column_at, rows, column))
            yield f"episode {part.name}", sorted_keys(arrays)

    return from_episodes(episodes(), reading)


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
