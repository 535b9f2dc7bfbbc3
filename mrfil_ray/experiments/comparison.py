"""Which method did best under each condition, by how much, and how surely."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from mrfil_ray.experiments.results import SUCCESS, Results

MEASURES = ("success_rate", "score", "return")
"""In order of preference."""
CLONES = "bc (the runs' clones)"


class Estimate(NamedTuple):
    """A mean over seeds with its 95% interval. What is not known is NaN."""

    mean: float = math.nan
    low: float = math.nan
    high: float = math.nan
    seeds: int = 0

    def over(self, other: Estimate) -> Estimate:
        """The difference, with the two intervals combined by Newcombe's square-and-add rule."""
        lead = self.mean - other.mean
        below = math.hypot(self.mean - self.low, other.high - other.mean)
        above = math.hypot(self.high - self.mean, other.mean - other.low)
        return Estimate(lead, lead - below, lead + above, min(self.seeds, other.seeds))


def estimate(trials: pd.DataFrame, measure: str, policy: str = "") -> Estimate:
    """Student's interval over seeds. `policy` is the prefix of the figures to use.

    A success rate's is never narrower than its episodes allow, however well the seeds agree.
    """
    if not trials["seed"].is_unique:  # A seed that was run twice is no more evidence.
        trials = trials.groupby("seed", dropna=False).mean(numeric_only=True)
    figures = trials[policy + measure].to_numpy(float)
    values = figures[known := ~np.isnan(figures)]
    if not (count := len(values)):
        return Estimate()
    mean, spread = float(values.mean()), values.std(ddof=1) if count > 1 else math.nan
    below = above = float(stdtrit(count - 1, 0.975) * spread / math.sqrt(count))
    if measure == "success_rate":
        _, low, high = (trials[policy + name].to_numpy(float)[known] for name in SUCCESS)
        below = min(np.fmax(below, math.hypot(*(values - low)) / count), mean)
        above = min(np.fmax(above, math.hypot(*(high - values)) / count), 1 - mean)
    return Estimate(mean, mean - below, mean + above, count)


def finished(trials: pd.DataFrame) -> pd.DataFrame:
    return trials[trials["status"] == "finished"]


def measure_of(trials: pd.DataFrame) -> str:
    """The first that every measured trial has."""
    known = trials[list(MEASURES)].dropna(how="all").notna()
    return next((name for name in MEASURES if len(known) and known[name].all()), MEASURES[-1])


@dataclass(frozen=True)
class Entry:
    """One method's trials under one condition, which differ in their seeds."""

    method: str
    trials: pd.DataFrame

    @cached_property
    def done(self) -> pd.DataFrame:
        return finished(self.trials)

    def result(self, measure: str, policy: str = "") -> Estimate:
        return estimate(self.done, measure, policy)

    @property
    def steps_to_expert(self) -> float:
        """The median seed's, where never getting there is infinity. NaN without a score."""
        steps = self.done.loc[self.done["score"].notna(), "steps_to_expert"]
        return float(steps.fillna(math.inf).median()) if len(steps) else math.nan

    @property
    def is_bc(self) -> bool:
        return bool(self.trials["algo"].iloc[0] == "bc")

    def clones(self) -> Entry:
        """The policies that these runs cloned, as if BC had been run by itself."""
        figures = {name: self.trials[f"bc_{name}"] for name in (*MEASURES, *SUCCESS)}
        own = pd.DataFrame(figures).dropna(how="all").reindex(columns=self.trials.columns)
        seeds = self.trials["seed"].loc[own.index]
        return Entry(CLONES, own.assign(algo="bc", seed=seeds, status="finished", env_steps=0))


@dataclass(frozen=True)
class Comparison:
    condition: str
    measure: str
    entries: list[Entry]
    """The best first."""

    @cached_property
    def ranked(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.result(self.measure).seeds]

    @property
    def bc(self) -> Entry | None:
        return next((entry for entry in self.ranked if entry.is_bc), None)

    @property
    def fastest(self) -> list[Entry]:
        """Those that reached expert level first. Budgets differ, so the best need not be one."""
        fewest = min(filter(math.isfinite, (e.steps_to_expert for e in self.ranked)), default=None)
        return [entry for entry in self.ranked if entry.steps_to_expert == fewest]

    def lead(self, entry: Entry, other: Entry | None) -> Estimate:
        if other is None or other is entry:
            return Estimate()
        return entry.result(self.measure).over(other.result(self.measure))


def best_first(entries: list[Entry], measure: str) -> list[Entry]:
    """BC wins a tie, since it takes no steps."""

    def key(entry: Entry) -> tuple[float, bool]:
        result = entry.result(measure)
        return round(-result.mean, 9) if result.seeds else math.inf, not entry.is_bc

    return sorted(entries, key=key)


def compare(results: Results) -> list[Comparison]:
    """The condition with the most trials first. Without a `bc` run, the best clones stand in."""
    comparisons = []
    groups = results.labelled().groupby("condition")
    for condition, trials in sorted(groups, key=lambda group: -len(group[1])):
        measure = measure_of(finished(trials))
        entries = [Entry(str(method), own) for method, own in trials.groupby("method")]
        if not any(entry.is_bc and entry.result(measure).seeds for entry in entries):
            clones = [entry.clones() for entry in entries if entry.result(measure, "bc_").seeds]
            entries += best_first(clones, measure)[:1]
        comparisons.append(Comparison(str(condition), measure, best_first(entries, measure)))
    return comparisons
