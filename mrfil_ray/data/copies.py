"""Finding the episodes that several files of a folder hold, as a take and its converted copy do."""

from collections.abc import Iterator, Mapping

import numpy as np

from mrfil_ray.data.demonstrations import ROWS, Demonstrations
from mrfil_ray.data.reading import Reading


def steps(demos: Demonstrations, rows: slice) -> set[bytes]:
    return {row.tobytes() for row in np.hstack([getattr(demos, name)[rows] for name in ROWS[:3]])}


def without_copies(
    parts: Mapping[str, Demonstrations], reading: Reading
) -> Iterator[Demonstrations]:
    """An episode is a copy if one in another file ends alike and has all its steps.

    So a thinned copy is found too. Of two that are equal, the one that is no .npz is kept.
    """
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
        original = next(
            (
                other
                for other, own in others
                if steps(parts[name], rows) <= steps(parts[other], own)
            ),
            None,
        )
        if original is None:
            ending[last].append((name, rows))
        else:
            kept[name][rows] = False
            text = "Left out episodes that another file holds too: {}"
            reading.count(text, 1, f"in {name}, as in {original}")
    for name, demos in parts.items():
        if kept[name].any():
            yield demos if kept[name].all() else demos.keep(kept[name])
