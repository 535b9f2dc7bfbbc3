"""How an episode went, and the figures of several."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from mrfil_ray.policies.rollout import Rollout

Z = 1.96
"""Intervals hold 95%."""


def finite_or_none(value: float) -> float | None:
    return value if math.isfinite(value) else None


def wilson(successes: float, episodes: int) -> tuple[float, float]:
    """The Wilson score interval of a success rate."""
    centre = successes + Z**2 / 2
    half = Z * math.sqrt(successes * (episodes - successes) / episodes + Z**2 / 4)
    return max((centre - half) / (episodes + Z**2), 0), min((centre + half) / (episodes + Z**2), 1)


def most_episodes_to_show(rate: float) -> int:
    """Twice the successes in a row that lift the interval above `rate`, and at least 50."""
    return max(2 * math.ceil(Z**2 * rate / (1 - rate)), 50)


class EpisodeResult(NamedTuple):
    steps: int
    total_reward: float
    terminated: bool
    success: bool | None
    """None where the environment told no outcome."""
    distance: float = math.nan
    """From the demonstrations. It is measured only while nothing else tells episodes apart."""
    outcome_kept: bool = True
    """False where the journal lacks the episode's notes, so that None says nothing."""

    @classmethod
    def of(cls, played: Rollout) -> Self:
        result = cls(len(played.rewards), sum(played.rewards), played.terminated, played.success)
        return result.unaided(played.rewards, played.first_intervention)

    def unaided(self, rewards: Sequence[float], first_intervention: int | None) -> Self:
        """The policy's own part: it failed where someone stepped in, and gains nothing after."""
        if first_intervention is None:
            return self
        return self._replace(
            total_reward=min(self.total_reward, sum(rewards[:first_intervention])),
            terminated=self.terminated and self.success is False,
            success=None if self.success is None else False,
        )


class Figures(NamedTuple):
    """Of one policy's episodes."""

    mean_return: float | None = None
    successes: int | None = None
    episodes: int = 0

    @classmethod
    def of(cls, results: Sequence[EpisodeResult], tells_outcomes: bool = False) -> Self:
        """Where an environment tells outcomes at all, an episode without one has failed."""
        if not results:
            return cls()
        told = tells_outcomes or any(result.success is not None for result in results)
        mean = finite_or_none(float(np.mean([result.total_reward for result in results])))
        return cls(mean, sum(bool(r.success) for r in results) if told else None, len(results))

    @property
    def success_rate(self) -> float | None:
        return None if self.successes is None else self.successes / self.episodes

    @property
    def success_interval(self) -> tuple[float, float] | None:
        return None if self.successes is None else wilson(self.successes, self.episodes)
