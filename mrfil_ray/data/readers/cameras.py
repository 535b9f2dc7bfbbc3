"""Giving a log the frames of the named arrays that are cameras."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mrfil_ray.data.frames import Frames, shared
from mrfil_ray.data.log import Log
from mrfil_ray.data.readers.arrays import Arrays, Sources, frames_of
from mrfil_ray.data.readers.columns import key_of
from mrfil_ray.data.reading import Reading, listed

BARE = "observation"
"""The name of a camera that is the whole observation."""


def named(role: str, sources: Sources, arrays: Arrays) -> dict[str, Frames]:
    names = sources.get(role, [])
    bare = len(names) == 1 and not sources["observations"]
    return {
        key_of(name) or (BARE if bare else name): frames
        for name in names
        if (frames := frames_of(arrays[name])) is not None
    }


def cameras_of(arrays: Arrays, sources: Sources, rows: int, reading: Reading) -> dict[str, Frames]:
    """Each one's frame for every row and then, if rows have next observations, for those.

    A camera that lacks any is left out, so that it cannot spoil the vectors beside it.
    """
    groups = [named("cameras", sources, arrays)]
    if "next_observations" in sources:
        groups.append(named("next_cameras", sources, arrays))
    found = {}
    for name, frames in groups[0].items():
        parts = [group[name] for group in groups if name in group]
        if [(len(part), part.shape) for part in parts] == [(rows, frames.shape)] * len(groups):
            found[name] = Frames.join(parts)
        else:
            reading.say(
                f"Left out the camera {name}, which lacks a frame for each observation"
                f"{' and next observation' * (len(groups) - 1)}."
            )
    return found


def common(parts: Sequence[dict[str, Frames]], reading: Reading) -> list[str]:
    names, others = shared(parts)
    if others:
        reading.say(
            f"Left out cameras that some episodes lack, or have in another size: {listed(others)}."
        )
    return names


def with_cameras(
    log: Log, parts: Sequence[dict[str, Frames]], lengths: Sequence[int], reading: Reading
) -> Log:
    """`parts` has what `cameras_of` gives for each stretch of the log's rows."""
    if not (names := common(parts, reading)):
        return log
    numbers = np.arange(len(log))
    if log.paired:
        numbers += np.repeat(np.cumsum([0, *lengths[:-1]]), lengths)
        following = numbers + np.repeat(lengths, lengths)
        log.data["next_frames"] = np.tile(following[:, None], len(names))
    log.data["frames"] = np.tile(numbers[:, None], len(names))
    return replace(log, cameras={n: Frames.join([part[n] for part in parts]) for n in names})
