"""What behaviour shows: its pace, and whether an episode's end is its goal."""

import numpy as np
from scipy.spatial.distance import cdist

from mrfil_ray.data.demonstrations import Demonstrations
from mrfil_ray.data.episodes import Outcome


def standardiser(values: np.ndarray) -> np.ndarray:
    spread = values.std(0, dtype=np.float64)
    return np.divide(1, spread, out=np.zeros_like(spread), where=spread > 1e-9).astype(np.float32)


def pace(demos: Demonstrations) -> float:
    """How far the median column moves in a step, in its own spreads."""
    rows = demos.sample()
    gain = standardiser(demos.observations[rows])
    changes = (demos.next_observations[rows] - demos.observations[rows]) * gain
    return float(np.median(changes.std(0)[gain > 0])) if gain.any() else 0.0


def evenly_by_distance(states: np.ndarray, count: int) -> np.ndarray:
    """That many states along a path, so that holding still counts for nothing."""
    travelled = np.r_[0, np.linalg.norm(np.diff(states, axis=0), axis=1).cumsum()]
    return np.asarray(states[np.searchsorted(travelled, np.linspace(0, travelled[-1], count))])


def circles(states: np.ndarray) -> bool:
    """Whether an episode keeps coming back to where it has been, as a gait does."""
    count = len(states)
    picked = np.unique(np.linspace(0, count - 1, 200).astype(int))
    apart = abs(picked[:, None] - np.arange(count)) / count
    distances = np.where(apart > 0.05, cdist(states[picked], states), np.inf)
    nearest = apart[np.arange(len(picked)), distances.argmin(1)]
    return count >= 10 and bool((nearest > 0.2).mean() > 0.35)


def ends_in_success(demos: Demonstrations) -> bool:
    """Whether the demonstrator heads for the episode's end, rather than suffering it.

    Most episodes must have ended of their own accord: by termination or, as many formats cannot
    record that, before the longest. Their recorded outcomes then decide. Without any, they must
    lead somewhere: a runner who falls in the end has been going round the same states until then.
    """
    terminated, longest = demos.terminals[demos.ends - 1], demos.lengths.max()
    finished = terminated if terminated.any() else demos.lengths < longest
    outcomes = np.zeros(0) if demos.outcomes is None else demos.outcomes[finished]
    known = outcomes[outcomes != Outcome.UNKNOWN]
    # One recorded termination with its outcome is evidence enough of what terminations mean.
    if finished.mean() < 0.5 and not (len(known) and terminated.any()):
        return False
    if len(known):
        return bool(np.mean(known == Outcome.SUCCESS) >= 0.5)
    gain = standardiser(demos.observations[demos.sample()])
    spans = list(zip(demos.starts[finished], demos.ends[finished], strict=True))[:20]
    looping = [circles(demos.observations[max(a, b - 5000) : b] * gain) for a, b in spans]
    return bool(np.mean(looping) < 0.5)
