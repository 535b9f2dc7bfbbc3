"""Finding the episodes that several files of a folder hold, as a take and its converted copy do."""

from collections.abc import Iterator, Mapping
from functools import cache

import numpy as np

from mrfil_ray.data.demonstrations import ROWS, Demonstrations
from mrfil_ray.data.reading import Reading
from mrfil_ray.errors import UserError


def steps(demos: Demonstrations, rows: slice, filmed: bool = False) -> set[bytes]:
    """With `filmed`, their frames are read, and are part of them."""
    parts = [np.hstack([getattr(demos, name)[rows] for name in ROWS[:3]])]
    if filmed and demos.frames is not None and demos.next_frames is not None:
        numbers = np.stack([demos.frames[rows], demos.next_frames[rows]], -1)
        for i, frames in enumerate(demos.cameras.values()):
            parts.append(frames.digests(numbers[:, i].ravel()).reshape(-1, 2))
    as_bytes = [np.ascontiguousarray(part).view(np.uint8) for part in parts]
    return {row.tobytes() for row in np.hstack(as_bytes)}


def without_copies(
    parts: Mapping[str, Demonstrations], reading: Reading
) -> Iterator[Demonstrations]:
    """An episode is a copy if one in another file ends alike and has all its steps.

    So a thinned copy is found too. Of two that are equal, the one that is no .npz is kept.
    Frames are read only for episodes whose vectors agree.
    """

    @cache
    def ending_frames(name: str, stop: int) -> set[bytes]:
        return steps(parts[name], slice(stop - 1, stop), True)

    def is_copy(name: str, rows: slice, other: str, own: slice) -> bool:
        if not steps(parts[name], rows) <= steps(parts[other], own):
            return False
        if not parts[name].cameras:
            return True
        try:
            if ending_frames(name, rows.stop) != ending_frames(other, own.stop):
                return False
            return steps(parts[name], rows, True) <= steps(parts[other], own, True)
        except UserError:  # Damaged frames are reported only to those who need them.
            return False

    episodes = [
        (name, slice(start, end))
        for name, demos in parts.items()
        for start, end in zip(demos.starts.tolist(), demos.ends.tolist(), strict=True)
    ]
    episodes.sort(key=lambda e: (e[1].start - e[1].stop, e[0].lower().endswith(".npz")))
    kept = {name: np.ones(len(demos), bool) for name, demos in parts.items()}
    ending: dict[bytes, list[tuple[str, slice]]] = {}
    for name, rows in episodes:
        (last,) = steps(parts[name], slice(rows.stop - 1, rows.stop))
        # A few candidates are enough, and keep many takes that end at rest from being slow.
        others = (e for e in ending.setdefault(last, [])[-50:] if e[0] != name)
        original = next((other for other, own in others if is_copy(name, rows, other, own)), None)
        if original is None:
            ending[last].append((name, rows))
        else:
            kept[name][rows] = False
            text = "Left out episodes that another file holds too: {}"
            reading.count(text, 1, f"in {name}, as in {original}")
    for name, demos in parts.items():
        if kept[name].any():
            yield demos if kept[name].all() else demos.keep(kept[name])
