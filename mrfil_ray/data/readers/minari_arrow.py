"""Minari's Arrow and Parquet datasets, which have a folder per episode."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from mrfil_ray.data.demonstrations import Demonstrations
from mrfil_ray.data.readers import natural
from mrfil_ray.data.readers.arrays import Arrays, Unread, image, is_camera, is_image, sorted_keys
from mrfil_ray.data.readers.arrow import column_at, declared, paths_of
from mrfil_ray.data.readers.arrow_frames import Column, column_frames
from mrfil_ray.data.readers.episodic import from_episodes
from mrfil_ray.data.reading import Reading
from mrfil_ray.data.values import check_nesting, check_size
from mrfil_ray.errors import UserError

Images = dict[Column, tuple[tuple[int, ...], bool]]
"""The shape of each column's images, and whether they are a camera's frames."""


def images_in(space: dict[str, Any], column: Column) -> Images:
    """The files hold each image flat or encoded, so only the space says what it is."""
    check_nesting("/".join(column), len(column))
    parts, found = space.get("subspaces", []), Images()
    for key, part in parts.items() if isinstance(parts, dict) else enumerate(parts):
        found |= images_in(part, (*column, str(key)))
    shape = tuple(space.get("shape", ()))
    camera = is_camera((1, *shape), space.get("dtype", ""))
    # A whole observation that is a large matrix of floats is read as numbers.
    if camera or (is_image((1, *shape)) and (len(column) > 1 or len(shape) > 2)):
        found[column] = shape, camera
    return found


def read_table(path: Path, images: Images) -> tuple[pa.Table, int]:
    """Without reading any image, and with the bytes that it declared."""
    if path.suffix == ".parquet":
        file = pq.ParquetFile(path)
        check_size(size := declared(file, images))
        others = [".".join(c) for c in paths_of(file.schema_arrow) if c not in images]
        return file.read(others if images else None, use_threads=False), size
    check_size(size := 0 if images else path.stat().st_size)
    with (pa.memory_map if images else pa.OSFile)(str(path)) as source:
        return pa.ipc.open_file(source).read_all(), size


def read(folder: Path, reading: Reading) -> Demonstrations:
    """All columns but the observations and infos end in a row of padding."""
    space = json.loads((folder / "metadata.json").read_bytes()).get("observation_space", "{}")
    images = images_in(json.loads(space), ("observations",))

    def episodes() -> Iterator[tuple[str, Arrays]]:
        total = 0
        for part in sorted((p for p in folder.iterdir() if p.name.isdigit()), key=natural):
            tables = {}
            for path in sorted(part.glob("part-*"), key=natural):
                tables[path], size = read_table(path, images)
                check_size(total := total + size)
            if not tables:
                raise UserError(f"episode {part.name} has no data file. Was it cut short?")
            whole, arrays = pa.concat_tables(tables.values()), {}
            for column in paths_of(whole.schema):
                rows = whole if column[0] in ("observations", "infos") else whole[:-1]
                arrays["/".join(column)] = Unread((len(rows),), partial(column_at, rows, column))
            sizes = {path: len(table) for path, table in tables.items()}
            for column, (shape, camera) in images.items():
                frames = column_frames(sizes, column, shape) if camera else None
                arrays["/".join(column)] = image("/".join(column), (len(whole), *shape), frames)
            yield f"episode {part.name}", sorted_keys(arrays)

    return from_episodes(episodes(), reading)
