"""How much each column of a recording varies, moves and jitters: the yardsticks of the checks."""

from dataclasses import dataclass

import numpy as np

from mrfil_ray.data.demonstrations import Demonstrations


def some_rows(demos: Demonstrations) -> np.ndarray:
    """Enough rows for statistics, and fewer the wider they are."""
    picked = demos.sample(
        int(np.clip(2_000_000 // (demos.observations.shape[1] or 1), 500, 20_000))
    )
    return np.arange(len(demos)) if isinstance(picked, slice) else picked


def followed(demos: Demonstrations, rows: np.ndarray, steps: int = 1) -> np.ndarray:
    """Those of the rows whose next `steps` steps were recorded too."""
    follows = np.append(demos.episodes.follows(), False)
    for step in range(steps):
        rows = rows[follows[rows + step]]
    return rows


def changes(demos: Demonstrations, rows: np.ndarray) -> np.ndarray:
    return np.asarray(demos.next_observations[rows].astype(float) - demos.observations[rows])


def rms(values: np.ndarray) -> np.ndarray:
    """Of each column. It is 0 where there are no rows."""
    return np.asarray(np.sqrt(np.square(values, dtype=float).sum(0) / max(len(values), 1)))


def jitter(change: np.ndarray, next_change: np.ndarray) -> np.ndarray:
    """Each column's noise. Noise is taken back by the next step, whereas motion carries on."""
    taken_back = -(change * next_change).sum(0) / max(len(change), 1)
    return np.asarray(np.sqrt(taken_back.clip(0)))


@dataclass(frozen=True)
class Scales:
    """Per observation column, but for those of actions."""

    spread: np.ndarray
    speed: np.ndarray
    noise: np.ndarray
    action_spread: np.ndarray
    action_noise: np.ndarray

    @classmethod
    def of(cls, demos: Demonstrations) -> Scales:
        rows = some_rows(demos)
        runs = followed(demos, rows, 2)
        first, second, third = (demos.actions[runs + step].astype(float) for step in range(3))
        return cls(
            demos.observations[rows].std(0, dtype=float),
            rms(changes(demos, rows)),
            jitter(changes(demos, runs), changes(demos, runs + 1)),
            demos.actions[rows].std(0, dtype=float),
            jitter(second - first, third - second),
        )

    def alike(self, states: np.ndarray, other: np.ndarray, steps: np.ndarray | int) -> np.ndarray:
        """Whether no column tells two states apart that lie `steps` apart in time.

        A column that moves at its usual speed does so, however slow that is, as a clock does.
        """
        tolerance = np.minimum(0.2 * self.spread, 0.3 * self.speed * steps) + 4 * self.noise
        return np.asarray((abs(states - other) <= tolerance).all(-1))
