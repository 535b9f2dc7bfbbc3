"""Arrays that are stacked as [episode, step, column], or as [step, environment, column]."""

from collections.abc import Iterator, Mapping

import numpy as np

from mrfil_ray.data.log import FLAGS, MARKS, VECTORS
from mrfil_ray.data.reading import Reading
from mrfil_ray.data.values import same_length, spaced
from mrfil_ray.errors import UserError

WIDEST_MATRIX = 8
"""Where nothing else tells, observations of [n, m, k] are n matrices if m is at most this."""


def is_stacked(shapes: Mapping[str, tuple[int, ...]]) -> bool:
    """From the shape of each role's first array."""
    if len(shapes["observations"]) != 3 or (steps := shapes["observations"][1]) == 1:
        return False
    singles = [shapes[role] for role in (*FLAGS, "rewards") if role in shapes]
    if any(len(shape) > 1 and shape[1] > 1 for shape in singles):
        return True
    actions = shapes.get("actions", shapes["observations"])
    if len(actions) < 2 or not 0 <= steps - actions[1] <= 1:
        return False
    if singles:  # One value each: per episode, if the rows are too long to be a matrix's.
        return len(actions) == 3 and "actions" in shapes and steps > WIDEST_MATRIX
    return steps > WIDEST_MATRIX or (len(actions) == 3 and "actions" in shapes)


def time_comes_first(seen: np.ndarray) -> bool:
    """Along time, rows two apart differ more than neighbours do. Across episodes they do not."""
    seen = np.nan_to_num(seen[:200, :200][:, :, spaced(seen.shape[2], 50)].astype(float))

    def moves(values: np.ndarray, apart: int) -> float:
        if len(values) <= apart:
            return 0.0
        return float(np.median(abs(values[apart:] - values[:-apart]).sum(-1)))

    down, across = seen, seen.swapaxes(0, 1)
    smooth = [moves(values, 2) > 1.4 * moves(values, 1) for values in (down, across)]
    by_chance = len(across) <= WIDEST_MATRIX < len(down)
    return smooth[0] and (by_chance or not smooth[1]) and moves(across, 1) > 2 * moves(down, 1)


def episodes_of(
    arrays: dict[str, np.ndarray],
    sources: dict[str, list[str]],
    lengths: np.ndarray | None,
    reading: Reading,
) -> Iterator[tuple[str, dict[str, np.ndarray]]]:
    """Without padding, and parted where a flag is set. `lengths` counts or marks actions."""
    first = sources["observations"][0]
    if swapped := lengths is None and time_comes_first(arrays[first]):
        arrays = {name: a.swapaxes(0, 1) if a.ndim > 1 else a for name, a in arrays.items()}
    axes = "step, environment" if swapped else "episode, step"
    reading.say(f"Read the arrays as stacked: [{axes}, column].")
    count = len(arrays[first])
    if lengths is not None:
        lengths = np.count_nonzero(lengths, axis=1) if lengths.ndim > 1 else lengths
        same_length("lengths", lengths, count)
    for role, names in sources.items():
        for name in names:
            if arrays[name].shape[:1] != (count,):
                if role in (*VECTORS, *FLAGS, *MARKS, "rewards"):
                    raise UserError(f"{name} must have a part for each of the {count} episodes.")
                del arrays[name]
    steps = min(arrays[sources[role][0]].shape[1] for role in VECTORS if role in sources)
    uneven = (arrays[first][:, -1] != arrays[first][:, -2]).any()
    for i in range(count):
        own = {name: values[i] for name, values in arrays.items()}
        ended = np.zeros(steps, bool)
        for name in (name for role in FLAGS for name in sources.get(role, [])):
            if own[name].size >= steps:
                ended |= own[name].reshape(-1)[:steps] == 1
        last = unpadded(own[first], steps, ended, uneven) if lengths is None else int(lengths[i])
        if last < steps:
            reading.count("Left out rows of padding: {}", steps - last, f"episode {i}")
        start, ends = 0, np.flatnonzero(ended[: max(last - 1, 0)]) + 1
        for end in (*ends[~ended[ends]], last):
            # Only the last episode can have an observation more, as the next begins with its own.
            more = len(own[first]) - steps if end == last else 0
            yield (
                f"episode {i}",
                {
                    name: v[start : end + more * (len(v) > steps)] if v.size >= steps else v
                    for name, v in own.items()
                },
            )
            start = end


def unpadded(seen: np.ndarray, steps: int, ended: np.ndarray, uneven: bool) -> int:
    """Padding is zeros or NaN at the end, or a last row that is repeated.

    That may also be a state of rest, unless a flag comes first or the episodes are `uneven`.
    """
    rows = np.nan_to_num(seen.reshape(len(seen), -1))
    changed = np.flatnonzero((rows != rows[-1]).any(1))
    rest, more = int(changed[-1]) + 1 if len(changed) else 0, len(rows) - steps
    if len(flagged := np.flatnonzero(ended[max(rest - 2, 0) :])):
        return max(rest - 2, 0) + int(flagged[0]) + 1
    # One narrow row of zeros may be a goal that was reached.
    if not rows[-1].any() and (len(rows) - rest > 1 or rows.shape[1] > 2):
        return max(rest - more, 0)
    return rest + 1 - more if uneven else steps
