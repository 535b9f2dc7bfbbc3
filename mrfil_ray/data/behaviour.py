"""What behaviour shows: idle starts, its pace, and whether an episode's end is its goal."""

import numpy as np
from scipy.spatial.distance import cdist

from mrfil_ray.data.demonstrations import Demonstrations

SHORTEST_PAUSE, LONGEST_PAUSE = 3, 5000


def standardiser(values: np.ndarray) -> np.ndarray:
    spread = values.std(0, dtype=np.float64)
    return np.divide(1, spread, out=np.zeros_like(spread), where=spread > 1e-9).astype(np.float32)


def pace(demos: Demonstrations) -> float:
    """How far the median column moves in a step, in its own spreads."""
    rows = demos.sample()
    gain = standardiser(demos.observations[rows])
    changes = (demos.next_observations[rows] - demos.observations[rows]) * gain
    return float(np.median(changes.std(0)[gain > 0])) if gain.any() else 0.0


def pause_lengths(demos: Demonstrations) -> np.ndarray:
    """Per episode, the opening steps in which neither the controls nor the state really move.

    They pair the start state with doing nothing, many times over, and would teach just that.
    """
    rows = demos.sample()
    if not demos.has_actions:
        return np.zeros(len(demos.ends), int)
    action_gain, gain = standardiser(demos.actions[rows]), standardiser(demos.observations[rows])

    def speed(part: np.ndarray | slice) -> np.ndarray:
        change = (demos.next_observations[part] - demos.observations[part]) * gain
        return np.asarray(np.linalg.norm(change, axis=1))

    def pause(start: int, end: int) -> int:
        actions = demos.actions[start : min(end, start + LONGEST_PAUSE)]
        rest = np.median(actions[:SHORTEST_PAUSE], axis=0)
        moved = np.square((actions - rest) * action_gain).mean(1) > 0.7**2
        # Two steps running, so that one jitter does not end the pause.
        length = int((moved[:-1] & moved[1:]).argmax()) if len(moved) > 1 else 0
        if length < SHORTEST_PAUSE:
            return 0
        idle, after = (
            speed(slice(start, start + length)),
            speed(slice(start + length, start + len(actions))),
        )
        busy = np.quantile(after, 0.9)
        # A body left alone may still settle. Under steady controls it must be nearly still.
        hands_off = np.square(rest * action_gain).mean() < 0.5**2
        if np.median(idle) > (0.6 if hands_off else 0.25) * busy:
            return 0
        # A demonstrator who eases in is already moving when the controls have clearly left rest.
        return int(np.flatnonzero(idle <= max(2 * np.median(idle), 0.05 * busy))[-1]) + 1

    return np.array([pause(*span) for span in zip(demos.starts, demos.ends, strict=True)])


def without_pauses(demos: Demonstrations) -> Demonstrations:
    pauses = pause_lengths(demos)
    if not pauses.any():
        return demos
    return demos.keep(np.arange(len(demos)) >= np.repeat(demos.starts + pauses, demos.lengths))


def circles(states: np.ndarray) -> bool:
    """Whether an episode keeps coming back to where it has been, as a gait does."""
    count = len(states)
    picked = np.unique(np.linspace(0, count - 1, 200).astype(int))
    apart = np.abs(picked[:, None] - np.arange(count)) / count
    distances = np.where(apart > 0.05, cdist(states[picked], states), np.inf)
    nearest = apart[np.arange(len(picked)), distances.argmin(1)]
    return count >= 10 and bool((nearest > 0.2).mean() > 0.35)


def ends_in_success(demos: Demonstrations) -> bool:
    """Whether the demonstrator heads for the episode's end, rather than suffering it.

    Most episodes must have ended of their own accord: by termination or, as many formats cannot
    record that, before the longest. And they must lead somewhere: a runner who falls in the end
    has been going round the same states until then.
    """
    terminated, longest = demos.terminals[demos.ends - 1], demos.lengths.max()
    finished = terminated if terminated.any() else demos.lengths < longest
    if finished.mean() < 0.5:
        return False
    gain = standardiser(demos.observations[demos.sample()])
    spans = list(zip(demos.starts[finished], demos.ends[finished], strict=True))[:20]
    looping = [circles(demos.observations[max(a, b - 5000) : b] * gain) for a, b in spans]
    return bool(np.mean(looping) < 0.5)
