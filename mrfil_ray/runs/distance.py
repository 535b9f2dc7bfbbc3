"""How far an episode's states lie from the demonstrations', for want of outcomes and rewards."""

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from mrfil_ray.data.episodes import Episodes
from mrfil_ray.nets.normaliser import spread, varies

POINTS, MOST_EPISODES = 200, 50
ENDED = 2.0
"""How far having ended lies from going on, in spreads of a column."""
LAST_STATE = 0.3
"""The weight of the state that an episode ended in. It tells a crash from a finish."""


class Distance:
    """The Wasserstein distance between distributions of states (Hussenot et al., 2021).

    After a termination, an episode rests in an absorbing state up to the time limit. Falling
    early, and failing to finish where the demonstrator did, are then both far.
    """

    def __init__(self, demos: Episodes, time_limit: int, ends_in_success: bool) -> None:
        self.time_limit = time_limit
        spans = np.column_stack(demos.spans())
        spans = spans[:: -(-len(spans) // MOST_EPISODES)]
        rng = np.random.default_rng(0)
        seen = demos.next_observations[np.sort(rng.integers(len(demos), size=10 * POINTS))]
        columns = torch.from_numpy(seen)
        scale, varied = spread(columns).numpy(), varies(columns).numpy()
        self.mean = seen.mean(0)
        self.gain = varied / np.where(varied, scale, 1) / np.sqrt(max(varied.sum(), 1))
        own = [
            self.points(demos.next_observations[a:b], int(demos.time[b - 1]) + 1, ends_in_success)
            for a, b in spans
        ]
        self.shown = np.array([own[i % len(own)][i] for i in range(POINTS)])
        self.of_demos = float(np.mean([self.to_demos(points) for points in own[:5]]))
        """The distance of a demonstration itself."""

    def points(self, states: np.ndarray, steps: int, terminated: bool) -> np.ndarray:
        """States at evenly spread times, each with a mark of having ended."""
        span = max(self.time_limit, steps) if terminated else steps
        # Jittered, since a stride could fall in step with a gait.
        times = (np.arange(POINTS) + np.random.default_rng(0).random(POINTS)) * span / POINTS
        rows = np.minimum(times * len(states) / steps, len(states) - 1).astype(int)
        ended = (times >= steps)[:, None]
        scaled = (states[rows] - self.mean) * self.gain * np.where(ended, LAST_STATE, 1)
        return np.hstack([scaled, ENDED * ended])

    def to_demos(self, points: np.ndarray) -> float:
        costs = cdist(points, self.shown)
        return float(costs[linear_sum_assignment(costs)].mean())

    def __call__(self, states: np.ndarray, terminated: bool) -> float:
        """`states` are those that each of an episode's steps led to."""
        return self.to_demos(self.points(states, len(states), terminated))
