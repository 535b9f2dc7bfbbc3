"""The demonstrations' first observations, against the environment's own."""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import linear_sum_assignment

from mrfil_ray.data.demonstrations import Demonstrations
from mrfil_ray.data.scales import Scales
from mrfil_ray.data.wording import Finding, listed

MOST_STARTS, MOST_EXCHANGED = 1000, 1000


def check_starts(demos: Demonstrations, resets: np.ndarray, scales: Scales) -> Iterator[Finding]:
    ours = demos.observations[demos.starts[:MOST_STARTS]].astype(float)
    names, theirs = demos.observation_names, resets.astype(float)
    whole = demos.consecutive
    if len(fixed := never_varied(ours, theirs, scales, whole)):
        yield Finding(
            "warning",
            f"Observation column {listed(fixed, names)} never varies between the demonstrations' "
            "starts, though the environment varies it. If it matters, as a goal does, no policy "
            "can learn what to do with it: record other values, or fix it in the environment.",
        )
    if whole and (
        found := check_units(ours, theirs, names) or check_places(ours, theirs, scales, names)
    ):
        yield found


def never_varied(ours: np.ndarray, theirs: np.ndarray, scales: Scales, whole: bool) -> np.ndarray:
    """A thinned recording has lost its starts, so there a column must never vary at all."""
    varying = scales.spread[scales.spread > 0]
    if len(ours) < 3 or not len(varying):
        return np.zeros(0, int)
    # A reset's small jolt doesn't count, nor does an encoder's flicker.
    marked = theirs.std(0) > np.maximum(0.2 * scales.spread, 0.03 * np.median(varying))
    fixed = np.ptp(ours, axis=0) < 0.02 * theirs.std(0) if whole else scales.spread < 1e-9
    return np.flatnonzero(marked & fixed)


def check_units(ours: np.ndarray, theirs: np.ndarray, names: tuple[str, ...]) -> Finding | None:
    our_size, their_size = np.median(abs(ours), 0), np.median(abs(theirs), 0)
    live = their_size > 0.01
    larger = live & (our_size > np.maximum(8 * abs(theirs).max(0), 2 * np.pi))
    if not larger.any():
        return None
    factor = np.median(our_size[larger] / their_size[larger])
    text = (
        f"Observation column {listed(np.flatnonzero(larger), names)} starts about {factor:.0f} "
        "times as large as the environment's. Convert it if it has other units, such as degrees "
        "for radians or millimetres for metres."
    )
    # Speeds alone are larger too in a recording that began in mid-episode.
    if larger.sum() >= max(2, 0.75 * live.sum()):
        return Finding("error", f"{text} If not, give --set trust_demos=true.")
    return Finding("warning", text)


def check_places(
    ours: np.ndarray, theirs: np.ndarray, scales: Scales, names: tuple[str, ...]
) -> Finding | None:
    our_mean, their_mean, their_width = ours.mean(0), theirs.mean(0), theirs.std(0)
    our_width = ours.std(0) + 0.05 * scales.spread + 1e-6 * (1 + abs(our_mean))
    apart = abs(our_mean - their_mean) / (our_width + their_width)
    if not len(odd := np.flatnonzero(apart > 6)):
        return None
    if 1 < len(loose := np.flatnonzero(apart > 2)) <= MOST_EXCHANGED:
        # Sure only if every odd column has a close match, in one that is out of place itself.
        gaps = abs(our_mean[loose] - their_mean[loose, None])
        match = gaps <= 3 * (our_width[loose] + their_width[loose, None])
        match &= gaps <= 0.25 * gaps.diagonal()
        np.fill_diagonal(match, apart[loose] <= 6)
        rows, order = linear_sum_assignment(np.where(match, 1 - np.eye(len(loose)), len(loose) + 1))
        if match[rows, order].all():
            columns = listed(loose[order != rows], names)
            return Finding(
                "error",
                f"The observation columns seem to be in another order: column {columns} would "
                "match the environment's first observations if exchanged. Reorder them with "
                "--columns observations=..., or give --set trust_demos=true.",
            )
    i, columns = int(apart.argmax()), listed(odd, names)
    return Finding(
        "warning",
        f"The first observations are unlike the environment's own in column {columns} (column "
        f"{listed([i], names)} starts near {our_mean[i]:.3g}, not {their_mean[i]:.3g}). Check the "
        "environment's version and arguments, and the columns' order and units. It is harmless "
        "if recording began in mid-episode.",
    )
