"""NumPy archives: ours and D4RL's, imitation's, and stable-baselines'."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mrfil_ray.data.demonstrations import LAST, Demonstrations, episode_sums
from mrfil_ray.data.readers import PICKLE
from mrfil_ray.data.readers.arrays import Arrays, Unread, load, refusing
from mrfil_ray.data.readers.episodic import from_episodes, numbered
from mrfil_ray.data.readers.flat import from_arrays
from mrfil_ray.data.readers.picking import read_and_pick
from mrfil_ray.data.reading import Reading
from mrfil_ray.data.values import check_size, declared_bytes, single
from mrfil_ray.errors import UserError
from mrfil_ray.files import replacing

NAMES = ("observation_names", "action_names")
FIELDS = {
    "episode_returns": ("returns", float),
    "episode_outcomes": ("outcomes", np.int8),
    "step_numbers": ("time", np.int32),
    "clean_spread": ("clean_spread", float),
    **{name: (name, int if name == "last_rows" else np.float32) for name in LAST},
}
"""What our files add to D4RL's keys: each key's field of `Demonstrations`, and its type."""
OURS = (*FIELDS, *NAMES, "observation_keys", "observation_sizes")


def read(path: Path, reading: Reading) -> Demonstrations:
    with path.open("rb") as raw, np.lib.npyio.NpzFile(raw, allow_pickle=False) as file:
        return from_keys(contents(file), reading)


def contents(file: Any) -> Arrays:
    arrays, size = {}, 0
    for member in file.zip.namelist():
        if member.endswith(".pkl"):
            raise UserError(PICKLE)
        with file.zip.open(member) as stream:
            old = np.lib.format.read_magic(stream) == (1, 0)
            header = (
                np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
            )
            shape, _, dtype = header(stream)
        check_size(size := size + declared_bytes(shape, dtype.itemsize))
        key = member.removesuffix(".npy")
        arrays[key] = (
            refusing(shape, f"'{key}' is an array of objects, as ragged episodes make. {PICKLE}")
            if dtype.hasobject
            else Unread(shape, partial(file.__getitem__, key), text=dtype.kind in "MU")
        )
    return arrays


def from_keys(arrays: Arrays, reading: Reading) -> Demonstrations:
    if "obs" in arrays and "indices" in arrays:
        return from_imitation(arrays, reading)
    if "episode_starts" in arrays and "timeouts" not in arrays:
        ends = np.roll(single("episode_starts", load(arrays["episode_starts"])), -1)
        arrays = {k: v for k, v in arrays.items() if k != "episode_starts"}
        reading.take("timeouts", ["episode_starts"])
        return from_arrays({**arrays, "timeouts": ends}, reading)
    own = {key: load(arrays[key]) for key in OURS if key in arrays}
    inner = [name for key in (*NAMES, "observation_keys") for name in own.get(key, [])]
    return read_and_pick(lambda r: with_own(from_arrays(arrays, r, OURS), own), inner, reading)


def with_own(demos: Demonstrations, own: dict[str, np.ndarray]) -> Demonstrations:
    fields: dict[str, Any] = {
        field: own[key].astype(kind) for key, (field, kind) in FIELDS.items() if key in own
    }
    if demos.rewards is None:
        fields.pop("returns", None)
    fields |= {key: tuple(own[key].tolist()) for key in NAMES if key in own}
    if "observation_keys" in own:
        keys, sizes = own["observation_keys"].tolist(), own["observation_sizes"].tolist()
        fields["layout"] = dict(zip(keys, sizes, strict=True))
    return replace(demos, **fields) if fields else demos


def from_imitation(arrays: Arrays, reading: Reading) -> Demonstrations:
    """Its `terminal` is true on time-outs too, so it marks no termination."""
    cuts = np.asarray(load(arrays["indices"]), int)
    parts = {"obs": np.split(load(arrays["obs"]), cuts + np.arange(len(cuts)) + 1)}
    parts |= {key: np.split(load(arrays[key]), cuts) for key in ("acts", "rews") if key in arrays}
    if len(parts["obs"][-1]) != len(parts["acts"][-1]) + 1:
        raise UserError("It is ragged: obs must have one more row per episode than acts.")
    reading.ignore(key for key in arrays if key not in (*parts, "indices"))
    episodes = ({key: own[i] for key, own in parts.items()} for i in range(len(cuts) + 1))
    return from_episodes(numbered(episodes), reading)


def to_d4rl(demos: Demonstrations) -> dict[str, np.ndarray]:
    """With our own keys only where they add something."""
    arrays = demos.columns()
    for key, (field, _) in FIELDS.items():
        if (values := getattr(demos, field)) is not None:
            arrays[key] = values
    if not demos.has_actions:
        del arrays["actions"]
    if demos.rewards is None or np.allclose(
        arrays["episode_returns"], episode_sums(demos.rewards, demos.starts), rtol=1e-5
    ):
        arrays.pop("episode_returns", None)
    if demos.time is not None and (demos.time[demos.ends - 1] == demos.lengths - 1).all():
        del arrays["step_numbers"]
    arrays |= {key: np.array(names) for key in NAMES if (names := getattr(demos, key))}
    if demos.layout:
        arrays["observation_keys"] = np.array(list(demos.layout))
        arrays["observation_sizes"] = np.array(list(demos.layout.values()))
    return arrays


def check_destination(path: Path) -> None:
    if path.suffix.lower() != ".npz":
        raise UserError(f"Demonstrations are saved as .npz, so {path} needs that ending.")
    if path.exists():
        raise UserError(f"{path} exists already. Choose another name, or delete it.")


def write(demos: Demonstrations, path: Path) -> None:
    arrays: dict[str, Any] = to_d4rl(demos)
    with replacing(path) as file:
        np.savez(file, **arrays)
