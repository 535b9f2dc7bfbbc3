"""Named arrays that hold all the episodes, with a row per step or stacked."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from mrfil_ray.data.assemble import assemble
from mrfil_ray.data.boundaries import unmarked_ends
from mrfil_ray.data.demonstrations import Demonstrations, NoTransitions
from mrfil_ray.data.episodes import Outcome
from mrfil_ray.data.log import MARKS, Trust
from mrfil_ray.data.readers.arrays import (
    CAMERAS,
    Arrays,
    declared,
    find,
    first_of,
    joined,
    load,
    named_log,
)
from mrfil_ray.data.readers.cameras import cameras_of, with_cameras
from mrfil_ray.data.readers.episodic import from_episodes
from mrfil_ray.data.readers.labels import LABELS, as_marks, labelled
from mrfil_ray.data.readers.stacked import episodes_of, is_stacked
from mrfil_ray.data.reading import Reading
from mrfil_ray.data.values import check_size, same_length, single

LENGTHS = ("lengths", "episode_lengths", "mask", "valid")
"""Keys that tell the real steps of stacked episodes from padding."""


def from_arrays(arrays: Arrays, reading: Reading, known: Iterable[str] = ()) -> Demonstrations:
    """A row per step. `known` are keys that the caller has a use for."""
    sources = find(arrays, reading, known)
    check_size(declared(arrays, sources))
    shapes = {role: arrays[first_of(role, sources)].shape for role in sources}
    if shapes["observations"][:1] == (0,):
        raise NoTransitions("It is empty: there are no steps.")
    # Grey frames have the shape of stacked bytes, and only actions tell them apart.
    if is_stacked(shapes) and (sources["observations"] or "actions" in sources):
        for role, frames in CAMERAS.items():
            if frames in sources:
                sources[role] += sources.pop(frames)
        check_size(declared(arrays, sources))
        own = {name: role for role, names in sources.items() for name in names}
        lengths = next((name for name in arrays if name in LENGTHS), "")
        reading.ignored.pop(lengths, None)
        loaded = {name: load(arrays[name]) for name in own}
        episodes = episodes_of(loaded, sources, load(arrays[lengths]) if lengths else None, reading)
        return from_episodes(episodes, reading)
    data, widths = {}, {}
    for role in sources:
        if role not in (*LABELS, *CAMERAS.values()):
            data[role], widths[role] = joined(role, sources, arrays)
            same_length(first_of(role, sources), data[role], len(data["observations"]))
    log = named_log(data, sources, widths)
    log = with_cameras(log, [cameras_of(arrays, sources, len(log), reading)], [len(log)], reading)
    labels = {}
    for role in LABELS:
        for name in sources.get(role, []):
            values = np.atleast_1d(load(arrays[name]))
            if len(values) == len(log) == values.size:
                labels[role, name] = values.reshape(-1)
            elif role in MARKS:
                log = replace(log, outcomes=per_episode(role, name, values.reshape(-1), reading))
            elif role in reading.options.columns:
                same_length(name, single(name, values), len(log))
            else:
                reading.ignore([name])
    log = labelled(log, labels, reading)
    restarts = (np.diff(c.values) < 0 for c in log.clocks if c.trust > Trust.DOUBTFUL)
    marked = log.episode is not None or "timeouts" in data or "done" in data
    if not marked and not any(0 < back.mean() < 0.5 for back in restarts):
        data["timeouts"] = unmarked_ends(log, reading.options.episode_length)
    return assemble(log, reading)


def per_episode(role: str, name: str, values: np.ndarray, reading: Reading) -> np.ndarray | None:
    if (marks := as_marks(role, name, values, reading)) is None:
        return None
    outcomes = marks if role == "success" else np.where(marks == 1, Outcome.FAILURE, np.nan)
    return np.asarray(np.nan_to_num(outcomes, nan=Outcome.UNKNOWN))
