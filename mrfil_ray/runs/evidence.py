"""What episodes say of how good a policy is, and of whether one beats another."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Literal, NamedTuple

import numpy as np

from mrfil_ray.runs.outcomes import EpisodeResult

NORMAL = NormalDist()
SURE = 0.95
PRIOR = {"outcomes": 0.5, "return": 0.2, "distance": 0.2}
"""The weight of one made-up episode at each end of the scale. For outcomes, Jeffreys' prior."""


class Measure(NamedTuple):
    """What episodes are judged by. More is better."""

    name: Literal["outcomes", "return", "distance"]
    demonstrated: float | None
    """The demonstrator's value, if it is known."""

    def values(self, results: Iterable[EpisodeResult]) -> np.ndarray:
        read = {
            "outcomes": lambda result: bool(result.success),
            "return": lambda result: result.total_reward,
            "distance": lambda result: -result.distance,
        }[self.name]
        values = np.array([read(result) for result in results], float)
        return values[np.isfinite(values)]

    def scale(self, results: Iterable[EpisodeResult]) -> Scale:
        """From the worst of these episodes to the best, or to the demonstrator."""
        if self.name == "outcomes":
            return Scale(self, 0, 1)
        known = [*self.values(results), *([] if self.demonstrated is None else [self.demonstrated])]
        return Scale(self, min(known, default=0), max(known, default=0))

    def describe(self, results: Sequence[EpisodeResult]) -> str:
        values = self.values(results)
        if not len(values):
            return "no episode"
        if self.name == "outcomes":
            return f"{values.sum():.0f} of {len(values)}"
        mean = values.mean() if self.name == "return" else -values.mean()
        return f"{number(mean)} (n = {len(values)})"


def number(value: float) -> str:
    return f"{value:,.{0 if abs(value) >= 1000 else 1 if abs(value) >= 10 else 3}f}"


class Belief(NamedTuple):
    """About a policy's mean, on a scale from 0 to 1."""

    mean: float
    spread: float
    """The variance between its episodes."""
    weight: float
    """How many episodes it rests on, the prior's included."""

    def wary(self) -> Belief:
        """With more spread the fewer its episodes, which may just not have shown a fall yet."""
        return self._replace(spread=(self.spread * self.weight + 0.25 * 2) / (self.weight + 2))

    def variance(self, more: float = 0) -> float:
        """Of the mean, now or after `more` episodes."""
        return self.spread / (self.weight + more + 1)


@dataclass(frozen=True)
class Scale:
    measure: Measure
    low: float
    high: float

    def widened(self) -> Scale:
        """At least as wide as its values are large."""
        return replace(self, low=min(self.low, self.high - abs(self.high)))

    def belief(
        self, own: Sequence[EpisodeResult], near: Sequence[EpisodeResult] = (), most: float = 1
    ) -> Belief:
        """The moments of a Bayesian bootstrap, which for outcomes are those of a Beta posterior.

        `near` are episodes of a policy that is only like this one. Each counts for up to half
        of one of its own, and all together for less than `most`.
        """
        exact, rough = (self.measure.values(results) for results in (own, near))
        if self.high == self.low:
            return Belief(0.5, 0.25, 0)
        values = np.r_[0, 1, (np.r_[exact, rough] - self.low) / (self.high - self.low)]
        each = [PRIOR[self.measure.name], 1, most / (2 * most + len(rough))]
        weights = np.repeat(each, [2, len(exact), len(rough)])
        mean = float(np.average(values, weights=weights))
        return Belief(mean, float(np.average((values - mean) ** 2, weights=weights)), weights.sum())


def chance_better(one: Belief, other: Belief) -> float:
    return NORMAL.cdf((one.mean - other.mean) / math.sqrt(one.variance() + other.variance()))
