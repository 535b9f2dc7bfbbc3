"""Arrow and Parquet: plain tables, LeRobot, Minari and imitation's folders."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mrfil_ray.data.assemble import Episode, check_size, from_episodes
from mrfil_ray.data.demonstrations import Demonstrations
from mrfil_ray.data.readers import natural
from mrfil_ray.data.readers.columns import roles
from mrfil_ray.errors import UserError
from mrfil_ray.settings import DemoOptions

BATCH = 16_384
MINARI = ("observations", "actions", "rewards", "terminations")


def values(column: pa.Array | pa.ChunkedArray) -> Any:
    """A column of numbers, lists or structs, as arrays with a row per row."""
    array = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    if isinstance(array, pa.ExtensionArray):
        return values(array.storage)
    if pa.types.is_struct(array.type):
        return {field.name: values(array.field(field.name)) for field in array.type}
    if hasattr(array, "flatten"):
        if array.null_count:
            raise UserError("A cell that should hold a vector is empty.")
        if not pa.types.is_fixed_size_list(array.type):
            sizes = array.value_lengths().to_numpy()
            if (odd := sizes != sizes[:1]).any():
                raise UserError(f"It is ragged: vectors of {sizes[0]} and {sizes[odd][0]} numbers.")
        return values(array.flatten()).reshape(len(array), -1 if len(array) else 0)
    return array.to_numpy(zero_copy_only=False)


def declared(file: pq.ParquetFile) -> int:
    """Counted in values too, since constant columns take no room until they are decoded."""
    groups = [file.metadata.row_group(i) for i in range(file.num_row_groups)]
    chunks = [group.column(i) for group in groups for i in range(group.num_columns)]
    return sum(max(4 * chunk.num_values, chunk.total_uncompressed_size) for chunk in chunks)


def read_parquet(paths: Sequence[Path], options: DemoOptions) -> Demonstrations:
    """Files that are parts of one table, across which an episode may run."""
    from mrfil_ray.data.readers import rllib, table

    check_size(sum(declared(pq.ParquetFile(path)) for path in paths))
    names = pq.read_schema(paths[0]).names
    if names == ["item"]:
        return rllib.from_items(pq.read_table(path)["item"] for path in paths)
    found = {role: [names[i] for i in at] for role, at in roles(names, options).items()}
    wanted = [name for own in found.values() for name in own]

    def batches() -> Iterator[dict[str, np.ndarray]]:
        for path in paths:
            for batch in pq.ParquetFile(path, pre_buffer=False).iter_batches(BATCH, columns=wanted):
                columns = {name: values(batch[name]) for name in wanted}
                if any(isinstance(column, dict) for column in columns.values()):
                    raise UserError("A column is a dictionary. Save its parts as columns.")
                yield columns

    count = sum(pq.read_metadata(path).num_rows for path in paths)
    return table.from_batches(found, count, batches(), options)


def read_minari(folder: Path) -> Demonstrations:
    """A folder per episode. All columns but the observations end in a row of padding."""

    def episodes() -> Iterator[tuple[str, Episode]]:
        size = 0
        for part in sorted((p for p in folder.iterdir() if p.name.isdigit()), key=natural):
            tables = []
            for path in sorted(part.glob("part-*"), key=natural):
                if path.suffix == ".parquet":
                    file = pq.ParquetFile(path)
                    check_size(size := size + declared(file))
                    tables.append(file.read(MINARI, use_threads=False))
                else:
                    check_size(size := size + path.stat().st_size)
                    tables.append(pa.ipc.open_file(path).read_all())
            if not tables:
                raise UserError(f"episode {part.name} has no data file. Was it cut short?")
            table = pa.concat_tables(tables)
            seen, actions, rewards, ended = (values(table[name]) for name in MINARI)
            yield f"episode {part.name}", Episode(seen, actions, rewards[:-1], ended[-2:-1].any())

    return from_episodes(episodes())


def read_imitation(paths: Sequence[Path]) -> Demonstrations:
    """A row per episode. `terminal` is true on time-outs too, so it marks no termination."""
    check_size(sum(path.stat().st_size for path in paths))
    table = pa.concat_tables(pa.ipc.open_stream(pa.memory_map(str(p))).read_all() for p in paths)
    if not {"obs", "acts"} <= set(table.column_names):
        raise UserError(f"It has the columns {', '.join(table.column_names)}, not obs and acts.")
    columns = [table[name] for name in ("obs", "acts", "rews") if name in table.column_names]
    return from_episodes(
        (f"episode {i}", Episode(*(values(column[i].values) for column in columns)))
        for i in range(len(table))
    )


def from_rllib(path: Path) -> bool:
    return not {"item", "eps_id"}.isdisjoint(pq.read_schema(path).names)
