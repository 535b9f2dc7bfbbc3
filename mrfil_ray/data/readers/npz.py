"""NumPy archives: ours and D4RL's, imitation's, and stable-baselines'."""

import zipfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mrfil_ray.data.demonstrations import FRAMES, LAST, Demonstrations, episode_sums
from mrfil_ray.data.frames import Frames
from mrfil_ray.data.readers import PICKLE
from mrfil_ray.data.readers.arrays import Arrays, Unread, image, is_camera, load, refusing
from mrfil_ray.data.readers.episodic import from_episodes, numbered
from mrfil_ray.data.readers.flat import from_arrays
from mrfil_ray.data.readers.npz_frames import (
    FOLDER,
    header,
    member_frames,
    read_cameras,
    write_cameras,
)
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
    **{f"{name[:-1]}_numbers": (name, np.int64) for name in FRAMES},
}
"""What our files add to D4RL's keys: each key's field of `Demonstrations`, and its type."""
LAYOUTS = {
    "layout": ("observation_keys", "observation_sizes"),
    "action_layout": ("action_keys", "action_sizes"),
}
OURS = (*FIELDS, *NAMES, *LAYOUTS["layout"], *LAYOUTS["action_layout"], "camera_names")


def read(path: Path, reading: Reading) -> Demonstrations:
    with path.open("rb") as raw, np.lib.npyio.NpzFile(raw, allow_pickle=False) as file:
        return from_keys(contents(path.absolute(), file), reading)


def contents(path: Path, file: Any) -> Arrays:
    arrays, size = {}, 0
    for member in file.zip.namelist():
        if member.endswith(".pkl"):
            raise UserError(PICKLE)
        with file.zip.open(member) as stream:
            shape, _, dtype = header(stream)
        key, frames = member.removesuffix(".npy"), None
        own = declared_bytes(shape, dtype.itemsize)
        if is_camera(shape, dtype):
            frames = Frames.lazy(f"{path}, {key}", shape, partial(member_frames, path, member))
        if len(shape) > 3 and not dtype.hasobject:
            arrays[key] = image(key, shape, frames)
            continue
        if frames is None:
            check_size(size := size + own)
        arrays[key] = (
            refusing(shape, f"'{key}' is an array of objects, as ragged episodes make. {PICKLE}")
            if dtype.hasobject
            else Unread(shape, partial(file.__getitem__, key), own, dtype.kind in "MU", frames)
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
    naming = (*NAMES, "observation_keys", "action_keys", "camera_names")
    inner = [name for key in naming for name in own.get(key, [])]
    cameras = read_cameras([str(name) for name in own.get("camera_names", [])], arrays)
    rest = {key: array for key, array in arrays.items() if not key.startswith(FOLDER)}
    return read_and_pick(
        lambda reading: with_own(from_arrays(rest, reading, OURS), own, cameras), inner, reading
    )


def with_own(
    demos: Demonstrations, own: dict[str, np.ndarray], cameras: dict[str, Frames]
) -> Demonstrations:
    fields: dict[str, Any] = {
        field: own[key].astype(kind) for key, (field, kind) in FIELDS.items() if key in own
    }
    if demos.rewards is None:
        fields.pop("returns", None)
    fields |= {key: tuple(own[key].tolist()) for key in NAMES if key in own}
    for field, (keys, sizes) in LAYOUTS.items():
        if keys in own:
            fields[field] = dict(zip(own[keys].tolist(), own[sizes].tolist(), strict=True))
    if cameras:
        fields["cameras"] = cameras
    else:  # Another tool's frame numbers say nothing of the cameras among its observations.
        fields = {field: values for field, values in fields.items() if field not in FRAMES}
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
    """With our own keys only where they add something, and without the frames themselves."""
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
    for field, (keys, sizes) in LAYOUTS.items():
        if layout := getattr(demos, field):
            arrays[keys], arrays[sizes] = np.array(list(layout)), np.array(list(layout.values()))
    if demos.cameras:
        arrays["camera_names"] = np.array(list(demos.cameras))
    return arrays


def check_destination(path: Path) -> None:
    if path.suffix.lower() != ".npz":
        raise UserError(f"Demonstrations are saved as .npz, so {path} needs that ending.")
    if path.exists():
        raise UserError(f"{path} exists already. Choose another name, or delete it.")


def write(demos: Demonstrations, path: Path) -> None:
    """Only a file with frames is compressed, as vectors are then slower to read."""
    packing = zipfile.ZIP_DEFLATED if demos.cameras else zipfile.ZIP_STORED
    with replacing(path) as file, zipfile.ZipFile(file, "w", packing, compresslevel=1) as archive:
        for key, array in to_d4rl(demos).items():
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
        write_cameras(demos.cameras, archive)
