"""Demonstrations that go two ways round. A mean of the two would go through the middle."""

import numpy as np

from mrfil_ray.data.behaviour import evenly_by_distance, standardiser
from mrfil_ray.data.episodes import Episodes

PHASES, MOST_EPISODES = 12, 200
CLEAR = 1.5
"""The gap between the two ways, as a multiple of the width of the wider one."""
FORETOLD = 0.8
"""The correlation with a column of the first or last observations at which that explains it."""


def along_the_way(demos: Episodes) -> np.ndarray:
    """As [phase, episode, column], evenly by the distance travelled, in each column's spread."""
    gain, spans = standardiser(demos.subsample(10_000).observations), np.transpose(demos.spans())
    return np.stack(
        [evenly_by_distance(demos.observations[a:b] * gain, PHASES) for a, b in spans], 1
    )


def other_way(demos: Episodes) -> list[int]:
    """The episodes of the smaller of two groups that part and meet again, for no reason in view."""
    starts, _ = demos.spans()
    if not 4 <= len(starts) <= MOST_EPISODES:
        return []
    phases = along_the_way(demos)
    first, last = phases[0], phases[-1]
    # Ways that meet again still end a little apart, each on its own side of the goal.
    ends = np.hstack([first[:, first.std(0) > 0.2], last[:, last.std(0) > 0.5]])
    # How far each episode strays from the straight way between its own ends.
    share = np.linspace(0, 1, PHASES)[:, None, None]
    detours = (phases - (1 - share) * first - share * last).mean(0)
    for detour in detours.T[np.argsort(-abs(detours).min(0))]:
        side = detour > 0
        if min(side.sum(), (~side).sum()) < 2 or abs(detour).min() < 0.25:
            continue
        one, other = detour[side], detour[~side]
        clear = one.min() - other.max() > CLEAR * max(np.ptp(one), np.ptp(other))
        reasons = abs(np.corrcoef(side, ends.T)[0, 1:]) if ends.size else np.zeros(0)
        if clear and not (reasons > FORETOLD).any():
            fewer = side if 2 * side.sum() < len(side) else ~side
            return [int(number) for number in demos.episode[starts][fewer]]
    return []
