"""NumPy archives: ours and D4RL's, imitation's, and stable-baselines'."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mrfil_ray.data.assemble import (
    Episode,
    check_size,
    flags,
    from_d4rl,
    from_episodes,
    from_rows,
    to_d4rl,
)
from mrfil_ray.data.demonstrations import Demonstrations
from mrfil_ray.data.readers import PICKLE
from mrfil_ray.errors import UserError
from mrfil_ray.files import replacing
from mrfil_ray.settings import DemoOptions


class Archive(Mapping[str, np.ndarray]):
    """Reads an array only when asked, so that pickles under other keys do no harm."""

    def __init__(self, file: Any) -> None:
        self.file, self.pickled, size = file, set(), 0
        for name in file.zip.namelist():
            if name.endswith(".pkl"):
                raise UserError(PICKLE)
            with file.zip.open(name) as member:
                old = np.lib.format.read_magic(member) == (1, 0)
                read = (
                    np.lib.format.read_array_header_1_0
                    if old
                    else np.lib.format.read_array_header_2_0
                )
                shape, _, dtype = read(member)
            size += math.prod(shape) * max(dtype.itemsize, 4)
            if dtype.hasobject:
                self.pickled.add(name.removesuffix(".npy"))
        check_size(size)

    def __getitem__(self, key: str) -> np.ndarray:
        if key in self.pickled:
            raise UserError(f"'{key}' is an array of objects, as ragged episodes make. {PICKLE}")
        return np.asarray(self.file[key])

    def __contains__(self, key: object) -> bool:
        return key in self.file.files

    def __iter__(self) -> Iterator[str]:
        return iter(self.file.files)

    def __len__(self) -> int:
        return len(self.file.files)


def read(path: Path, options: DemoOptions) -> Demonstrations:
    with path.open("rb") as raw, np.lib.npyio.NpzFile(raw, allow_pickle=False) as file:
        return from_arrays(Archive(file), options)


def from_arrays(arrays: Mapping[str, Any], options: DemoOptions) -> Demonstrations:
    if "observations" in arrays:
        return from_d4rl(arrays, options.episode_length)
    if "obs" in arrays and "indices" in arrays:
        return from_imitation(arrays)
    if "obs" in arrays and "episode_starts" in arrays:
        seen = arrays["obs"]
        ends = np.roll(flags("episode_starts", arrays["episode_starts"], len(seen)), -1)
        return from_rows(seen, arrays.get("actions"), timeouts=ends, rewards=arrays.get("rewards"))
    raise UserError(
        f"It has the keys {', '.join(map(str, arrays)) or '(none)'}. Expected observations, with "
        "actions, next_observations, terminals and timeouts: see docs/demonstrations.md."
    )


def from_imitation(arrays: Mapping[str, Any]) -> Demonstrations:
    """Its `terminal` is true on time-outs too, so it marks no termination."""
    cuts = np.asarray(arrays["indices"], int)
    seen = np.split(arrays["obs"], cuts + np.arange(len(cuts)) + 1)
    actions = np.split(arrays["acts"], cuts)
    rewards = np.split(arrays["rews"], cuts) if "rews" in arrays else [None] * len(seen)
    if len(seen[-1]) != len(actions[-1]) + 1:
        raise UserError("It is ragged: obs must have one more row per episode than acts.")
    episodes = map(Episode, seen, actions, rewards)
    return from_episodes((f"episode {i}", episode) for i, episode in enumerate(episodes))


def check_destination(path: Path) -> None:
    if path.suffix.lower() != ".npz":
        raise UserError(f"Demonstrations are saved as .npz, so {path} needs that ending.")
    if path.exists():
        raise UserError(f"{path} exists already. Choose another name, or delete it.")


def write(demos: Demonstrations, path: Path) -> None:
    arrays: dict[str, Any] = to_d4rl(demos)
    with replacing(path) as file:
        np.savez(file, **arrays)
