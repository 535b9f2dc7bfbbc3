"""HDF5 files: D4RL's, Minari's and robomimic's."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py

from mrfil_ray.data.assemble import MAX_NESTING, Episode, check_size, from_d4rl, from_episodes
from mrfil_ray.data.demonstrations import ROWS, Demonstrations
from mrfil_ray.data.readers import natural
from mrfil_ray.errors import UserError
from mrfil_ray.settings import DemoOptions


class Reader:
    """Reads arrays and groups of them, keeping count of the size that they declare."""

    def __init__(self) -> None:
        self.size = 0

    def item(self, group: h5py.Group, key: str) -> Any:
        if group.id.links.get_info(key.encode()).type == h5py.h5l.TYPE_EXTERNAL:
            raise UserError(f"'{key}' is a link to another file. Copy the data in.")
        return group[key]

    def get(self, group: h5py.Group, key: str, depth: int = 0) -> Any:
        if not group.id.links.exists(key.encode()):
            return None
        item = self.item(group, key)
        if isinstance(item, h5py.Group):
            if depth >= MAX_NESTING:
                raise UserError(f"'{item.name}' is nested more than {MAX_NESTING} deep.")
            # Camera images beside the state, as robomimic has them, are not ours to read.
            keys = [k for k in item if getattr(self.item(item, k), "ndim", 0) <= 3]
            return {k: self.get(item, k, depth + 1) for k in keys}
        if item.id.get_offset() is None and (item.is_virtual or item.external):
            raise UserError(f"'{item.name}' is stored in another file. Copy the data in.")
        self.size += math.prod(item.shape) * max(item.dtype.itemsize, 4)
        check_size(self.size)
        return item[()]

    def episodes(self, root: h5py.Group, prefix: str) -> Iterator[tuple[str, h5py.Group]]:
        for name in sorted((key for key in root if key.startswith(prefix)), key=natural):
            yield name, self.item(root, name)

    def minari(self, group: h5py.Group) -> Episode:
        seen, actions, rewards, ended = (
            self.get(group, key) for key in ("observations", "actions", "rewards", "terminations")
        )
        return Episode(seen, actions, rewards, ended is not None and ended[-1:].any())

    def robomimic(self, group: h5py.Group) -> Episode:
        """`dones` may be set on every successful step, so it marks no termination."""
        seen, actions, rewards, following = (
            self.get(group, key) for key in ("obs", "actions", "rewards", "next_obs")
        )
        if seen is None:
            raise UserError(f"'{group.name}' has no obs. Extract them with robomimic first.")
        return Episode(seen, actions, rewards, next_observations=following)


def read(path: Path, options: DemoOptions) -> Demonstrations:
    reader = Reader()
    with h5py.File(path, "r") as file:
        if "observations" in file:
            arrays = {key: reader.get(file, key) for key in ROWS if key in file}
            return from_d4rl(arrays, options.episode_length)
        if "data" in file:
            groups = reader.episodes(reader.item(file, "data"), "demo_")
            return from_episodes((name, reader.robomimic(group)) for name, group in groups)
        if any(key.startswith("episode_") for key in file):
            groups = reader.episodes(file, "episode_")
            return from_episodes((name, reader.minari(group)) for name, group in groups)
        raise UserError(
            f"It has the keys {', '.join(list(file)[:10]) or '(none)'}, which are not those of "
            "D4RL, Minari or robomimic."
        )
