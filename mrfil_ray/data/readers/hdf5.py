"""HDF5 files: flat as D4RL's, or with a group per episode as Minari's, robomimic's and ManiSkill's.

It uses h5py's low-level calls, which are several times faster on thousands of small arrays.
"""

import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from mrfil_ray.data.demonstrations import Demonstrations
from mrfil_ray.data.readers import natural
from mrfil_ray.data.readers.arrays import (
    Arrays,
    Unread,
    declared,
    find,
    is_camera,
    load,
    refusing,
    sorted_keys,
)
from mrfil_ray.data.readers.columns import SINGLES, plain
from mrfil_ray.data.readers.episodic import from_episodes
from mrfil_ray.data.readers.hdf5_frames import is_elsewhere, pictures, raw_frames
from mrfil_ray.data.readers.npz import from_keys
from mrfil_ray.data.reading import Reading, listed
from mrfil_ray.data.values import check_nesting, check_size, declared_bytes, not_frames
from mrfil_ray.errors import UserError

EPISODE = r"((?:data/|demos/|episodes/)?(?:[a-z]+[_-]?)?\d[^/]*)/(.+)"
VERDICT = re.compile(f"{SINGLES['success']}|{SINGLES['failure']}")
MOST_REPEATS = 1000
"""How many more links may lead to what was seen already than to something new."""


class Contents:
    """Every array of a file by its path, and the attributes that say how an episode went."""

    def __init__(self, file: h5py.File, wanted: set[str]) -> None:
        self.file, self.wanted, self.path = file, wanted, Path(file.filename).absolute()
        self.arrays: dict[str, Unread] = {}
        self.addresses: set[int] = set()
        self.repeats = 0
        self.verdicts: dict[bytes, bool] = {}
        self.walk(file["/"].id, "", 0)

    def walk(self, group: Any, path: str, depth: int) -> None:
        check_nesting(path, depth)
        links: list[tuple[int, bytes, int, int]] = []
        group.links.iterate(
            lambda key, link: links.append(
                (link.corder_valid and link.corder, key, link.type, link.u)
            ),
            info=True,
        )
        # In the order that they were written, if the file kept it, and otherwise by name.
        for _, key, kind, address in sorted(links):
            name = path + key.decode(errors="replace")
            self.count(address if kind == h5py.h5l.TYPE_HARD else None)
            if kind == h5py.h5l.TYPE_EXTERNAL:
                self.arrays[name] = elsewhere(name, "a link to")
                continue
            try:
                item = h5py.h5o.open(group, key)
            except KeyError:  # A link to nothing.
                continue
            if kind != h5py.h5l.TYPE_HARD and item.fileno != group.fileno:
                self.arrays[name] = elsewhere(name, "a link to")
            elif isinstance(item, h5py.h5g.GroupID):
                self.walk(item, f"{name}/", depth + 1)
            elif isinstance(item, h5py.h5d.DatasetID) and (shape := item.shape) is not None:
                self.arrays[name] = self.unread(name, item, shape, item.dtype)
        if depth <= 2:
            h5py.h5a.iterate(group, partial(self.attribute, path))

    def unread(self, name: str, item: Any, shape: tuple[int, ...], dtype: np.dtype) -> Unread:
        if dtype.kind in "uO" and (encoded := pictures(self.path, name, item, shape, dtype)):
            return encoded
        size = declared_bytes(shape, dtype.itemsize)
        text = dtype.kind in "SO" and h5py.check_string_dtype(dtype) is not None
        frames = raw_frames(self.path, name, shape) if is_camera(shape, dtype) else None
        return Unread(shape, partial(self.read, name, shape, dtype), size, text, frames)

    def count(self, address: int | None) -> None:
        if address is not None and address not in self.addresses:
            self.addresses.add(address)
            return
        self.repeats += 1
        if self.repeats > MOST_REPEATS + len(self.addresses):
            raise UserError(
                f"Its links lead to the same data over {MOST_REPEATS:,} times, which is the limit. "
                "Save each episode once."
            )

    def attribute(self, path: str, key: bytes) -> None:
        name = key.decode(errors="replace")
        if key not in self.verdicts:
            self.verdicts[key] = name in self.wanted or bool(VERDICT.fullmatch(plain(name)))
        if self.verdicts[key]:
            value = np.asarray(self.file[path or "/"].attrs[name])
            value = value.reshape(()) if value.size == 1 else value
            self.arrays.setdefault(path + name, Unread(value.shape, lambda: as_text(value)))

    def read(self, name: str, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        if len(shape) > 3:
            raise not_frames(name, shape)
        item = h5py.h5d.open(self.file.id, name.encode())
        if is_elsewhere(item):
            return elsewhere(name, "stored in").read()
        if dtype.kind not in "biuf":
            return as_text(np.asarray(h5py.Dataset(item)[()]))
        values = np.empty(shape, dtype)
        item.read(h5py.h5s.ALL, h5py.h5s.ALL, values)
        return values


def elsewhere(name: str, how: str) -> Unread:
    return refusing((1,), f"'{name}' is {how} another file. Copy the data in.")


def as_text(values: np.ndarray) -> np.ndarray:
    strings = values.size and isinstance(values.flat[0], bytes)
    return np.char.decode(values.astype(bytes), errors="replace") if strings else values


def read(path: Path, reading: Reading) -> Demonstrations:
    chosen = reading.options.columns
    with h5py.File(path, "r") as file:
        arrays = Contents(file, {*chosen.get("success", []), *chosen.get("failure", [])}).arrays
        episodes: dict[str, dict[str, Unread]] = {}
        others = {}
        for name, array in arrays.items():
            if match := re.fullmatch(EPISODE, name):
                episodes.setdefault(match[1], {})[match[2]] = array
            else:
                others[name] = array
        if not episodes or has_observations(others, reading):
            return from_keys(unprefixed(arrays), reading)
        kinds = {name: re.split(r"\d", name)[0] for name in sorted(episodes, key=natural)}
        usual = Counter(kinds.values()).most_common(1)[0][0]
        reading.ignore(name for name, kind in kinds.items() if kind != usual)
        names = masked([name for name, kind in kinds.items() if kind == usual], others, reading)
        found = list(prepared(names, episodes, reading))
        check_total(found, reading)
        return from_episodes(found, reading)


def unprefixed(arrays: Arrays) -> Arrays:
    return {name.removeprefix("data/"): array for name, array in arrays.items()}


def has_observations(arrays: Arrays, reading: Reading) -> bool:
    """Outside any numbered group, so that those are cameras or robots, and no episodes."""
    try:
        find(unprefixed(arrays), Reading(reading.options))
    except UserError:
        return False
    return True


def check_total(episodes: list[tuple[str, Arrays]], reading: Reading) -> None:
    """Before the first episode is read. Episodes that have the same keys are read alike."""
    sources, size = {}, 0
    for _, arrays in episodes:
        if (keys := tuple(arrays)) not in sources:
            sources[keys] = find(arrays, Reading(reading.options))
        check_size(size := size + declared(arrays, sources[keys]))


def prepared(
    names: list[str], episodes: dict[str, dict[str, Unread]], reading: Reading
) -> Iterator[tuple[str, Arrays]]:
    for name in names:
        arrays, label = episodes[name], name.removeprefix("data/")
        simulator = next((key for key in arrays if key.startswith(("states", "env_states"))), "")
        if simulator and name.startswith(("data/demo_", "traj_")):
            seen = any(key.startswith(("obs", "state/")) for key in arrays)
            if not seen and "observations" not in reading.options.columns:
                raise UserError(
                    f"'{label}' has no obs, but only the simulator's {simulator}. Extract "
                    "observations with robomimic, or replay it with ManiSkill, first."
                )
        if "terminations" in arrays and name.startswith("episode_"):
            # Minari calls a tuple's parts _index_0, _index_1, and so on.
            yield label, sorted_keys({k.replace("/_index_", "/"): v for k, v in arrays.items()})
        else:
            yield label, arrays


def masked(names: list[str], others: dict[str, Unread], reading: Reading) -> list[str]:
    """robomimic lists subsets of the episodes under mask/."""
    masks = {key[5:]: array for key, array in others.items() if key.startswith("mask/")}
    reading.ignore(key for key in others if not key.startswith("mask/"))
    if (mask := reading.options.mask) is None:
        if masks:
            reading.say(f"It has the masks {listed(list(masks))}: --set mask=NAME reads only one.")
        return names
    if mask not in masks:
        raise UserError(f"It has no mask '{mask}'. Its masks: {listed(list(masks)) or 'none'}.")
    wanted = set(load(masks[mask]).tolist())
    kept = [name for name in names if name.removeprefix("data/") in wanted]
    reading.masked = True
    reading.say(f"Read the {len(kept):,} of {len(names):,} episodes that mask/{mask} lists.")
    return kept
