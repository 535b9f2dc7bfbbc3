"""Working out from the demonstrations what the learner should see and say.

Each kind of feature is proposed by what the recording shows. One that might mislead is kept only
if a held-out episode's actions are then well predicted from the nearest states of the others.
"""

import math
from typing import Any

import numpy as np
import torch

from mrfil_ray.agents import forks, gentleness, timing
from mrfil_ray.agents.relations import find_relations
from mrfil_ray.data.episodes import Episodes
from mrfil_ray.nets.compute import computing
from mrfil_ray.nets.features import usual_rotation, wrapped
from mrfil_ray.nets.normaliser import Normaliser
from mrfil_ray.settings.features import FeatureSettings

MOST_ROWS, MOST_EPISODES, NEIGHBOURS = 1000, 50, 5
MOST_VALUES = 5_000_000
"""Observed values in the first rows, in which wrapping and flickering are sought."""
PHASES, MOST_PAIRS, MOST_PAIRED_COLUMNS = 12, 60, 512
PINNED = 0.15
"""The variance of a pinned difference between episodes, as a share of either column's own."""
BETTER, NO_WORSE = 0.9, 1.05
"""The held-out error, as a share of that without them, at which features are kept."""


def wrapping(before: np.ndarray, after: np.ndarray) -> list[int]:
    """Columns that span one turn at most, and jump by a turn where they otherwise move little."""
    change = abs(after - before)
    jumps = (change > 1.75 * math.pi).any(0)
    smooth = ~((change > 0.25 * math.pi) & (change <= 1.75 * math.pi)).any(0)
    one_turn = np.ptp(np.concatenate([before, after]), axis=0) <= math.tau + 1e-3
    return list(map(int, np.flatnonzero(jumps & smooth & one_turn)))


def flickering(demos: Episodes) -> list[int]:
    """Columns that only go back and forth between a few nearly equal values."""
    seen = np.sort(demos.observations, 0)
    levels = 1 + (np.diff(seen, axis=0) > 0).sum(0)
    tiny = seen[-1] - seen[0] <= 0.02 * np.maximum(abs(seen).max(0), 1)
    change = demos.next_observations - demos.observations
    both_ways = np.minimum((change > 0).sum(0), (change < 0).sum(0)) >= levels
    return list(map(int, np.flatnonzero((levels <= 4) & tiny & both_ways)))


def quaternions(demos: Episodes) -> list[int]:
    """Four columns in a row of unit length, which turn little enough to be given one sign."""
    if demos.observations.shape[1] < 4:
        return []
    fours, found = torch.tensor(demos.observations).double().unfold(1, 4, 1), list[int]()
    misses = (fours.norm(dim=2) - 1).abs().amax(0)
    for first in misses.argsort(stable=True)[: int((misses < 0.01).sum())].tolist():
        four, free = fours[:, first], all(abs(first - other) >= 4 for other in found)
        if free and four.std(0).max() > 1e-6 and (four @ usual_rotation(four)).abs().min() > 0.3:
            found.append(first)
    return sorted(found)


def cosine(one: np.ndarray, other: np.ndarray) -> float:
    return float(one @ other / (np.linalg.norm(one) * np.linalg.norm(other) + 1e-30))


def followed_columns(demos: Episodes) -> list[int | None]:
    """For each action, a column that stays near it and moves towards it, as to a target."""
    seen, columns = demos.observations.astype(float), list[int | None]()
    for action in demos.actions.T.astype(float):
        apart = np.square(seen - action[:, None]).mean(0)
        column = int(apart.argmin())
        change = demos.next_observations[:, column] - seen[:, column]
        as_target, as_speed = (
            cosine(change, cause) for cause in (action - seen[:, column], action)
        )
        follows = apart[column] < 0.5 * action.var() and as_target > max(as_speed, 0.3)
        columns.append(column if follows else None)
    return columns if any(column is not None for column in columns) else []


def pinned_pairs(demos: Episodes, unusable: list[int]) -> list[tuple[int, int]]:
    """Columns that each vary between episodes while, at some phase, their difference does not."""
    starts, ends = (rows[:MOST_EPISODES] for rows in demos.spans())
    phases = demos.observations[np.linspace(starts, ends - 1, PHASES).astype(int)].astype(float)
    overall = phases.var((0, 1))
    columns = np.setdiff1d(np.flatnonzero(overall > 1e-10), unusable)
    if len(starts) < 3 or len(columns) > MOST_PAIRED_COLUMNS:
        return []
    centred = (phases - phases.mean(1, keepdims=True))[..., columns]
    covariance = centred.transpose(0, 2, 1) @ centred / len(starts)
    i, j = np.triu_indices(len(columns), 1)
    one, other = covariance[:, i, i], covariance[:, j, j]
    floor = 1e-3 * np.minimum(overall[columns[i]], overall[columns[j]])
    ratio = (one + other - 2 * covariance[:, i, j] + floor) / (np.minimum(one, other) + 1e-12)
    score = np.sort(ratio, 0)[:2].mean(0)
    order = [k for k in np.argsort(score, kind="stable")[: 10 * MOST_PAIRS] if score[k] < 1]
    scores = {(int(columns[i[k]]), int(columns[j[k]])): score[k] for k in order}
    pinned = {pair for pair in scores if scores[pair] < PINNED}
    # Where one axis of two points is pinned, their other axes need only move together.
    beside = {(one + by, other + by) for one, other in pinned for by in range(-2, 3)}
    return sorted([pair for pair in scores if pair in beside][:MOST_PAIRS])


def fitted(
    features: FeatureSettings, rows: Episodes, low: np.ndarray, high: np.ndarray
) -> Normaliser:
    """For single steps."""
    features = features.model_copy(update={"memory": None, "chunk": None})
    normaliser = Normaliser(rows.observations.shape[1], low, high, features)
    normaliser.fit(rows)
    return normaliser


@torch.no_grad()
def held_out_error(
    features: FeatureSettings, rows: Episodes, low: np.ndarray, high: np.ndarray
) -> float:
    """Of each row's action, predicted from its neighbours in other episodes."""
    normaliser = fitted(features, rows, low, high)
    batch, fifths = normaliser.batch(rows), 5 * np.arange(len(rows)) // len(rows)
    groups = torch.tensor(rows.episode if len(np.unique(rows.episode)) >= 3 else fifths)
    distances = torch.cdist(batch.obs, batch.obs).masked_fill(groups[:, None] == groups, math.inf)
    guess = batch.action[distances.topk(NEIGHBOURS, largest=False).indices].mean(1)
    error = normaliser.env_action(guess, normaliser.tensor(rows.observations))
    error -= normaliser.tensor(rows.actions)
    angles = features.action_angles or []
    error[:, angles] = wrapped(error[:, angles])
    return float((error / normaliser.tensor(high - low).clamp(min=1e-30)).square().mean())


def turning_actions(demos: Episodes, low: np.ndarray, high: np.ndarray) -> list[int]:
    """Those that wrap, and whose bounds hold a whole turn."""
    follows = demos.follows()
    found = (
        wrapping(demos.actions[:-1][follows], demos.actions[1:][follows]) if follows.any() else []
    )
    return [i for i in found if high[i] - low[i] > math.tau - 1e-3]


def choose_features(
    given: FeatureSettings,
    demos: Episodes,
    low: np.ndarray,
    high: np.ndarray,
    longest_chunk: int = 0,
) -> dict[str, Any]:
    """Values for the settings that `given` leaves open, where the demonstrations call for any.

    `longest_chunk` is 0 for a method that takes no memory either.
    """
    rows = demos.subsample(MOST_ROWS)
    head = demos.take(slice(MOST_VALUES // demos.observations.shape[1]))
    chosen: dict[str, Any] = {}
    errors: dict[str, float] = {}
    discrete = given.discrete_actions or []

    def error(**more: Any) -> float:
        if (key := repr(chosen | more)) not in errors:
            with computing(0, 1, False):
                errors[key] = held_out_error(now().model_copy(update=more), rows, low, high)
        return errors[key]

    def consider(name: str, value: Any, bar: float | None = None) -> None:
        is_open = value and getattr(given, name) is None
        if is_open and (bar is None or error(**{name: value}) < bar * error()):
            chosen[name] = value

    def now() -> FeatureSettings:
        return given.model_copy(update=chosen)

    def continuous(values: list[Any]) -> list[Any]:
        kept = [None if i in discrete else value for i, value in enumerate(values)]
        return kept if any(value is not None for value in kept) else []

    consider("directed", timing.leads_somewhere(demos))
    if now().directed:
        consider("quaternions", quaternions(rows))
        consider("left_out_episodes", forks.other_way(head))
    consider("angles", wrapping(head.observations, head.next_observations))
    consider("action_angles", [i for i in turning_actions(head, low, high) if i not in discrete])
    consider("ignored_columns", flickering(head), NO_WORSE)
    consider("relative_actions", continuous(followed_columns(rows)), BETTER)
    unusable = [*(now().angles or []), *(now().ignored_columns or [])]
    consider("differences", pinned_pairs(demos, unusable), NO_WORSE if now().directed else BETTER)
    if now().directed:
        unusable += [first + i for first in now().quaternions or [] for i in range(4)]
        consider("relations", find_relations(rows, now().differences or [], unusable), NO_WORSE)
    consider(
        "switches", [s for s in gentleness.switches(demos, high - low) if s[0] not in discrete]
    )
    consider("action_range", continuous(gentleness.gentle_ranges(demos, low, high)))
    if given.memory is False:
        return chosen
    if longest_chunk and given.memory is None:
        with computing(0, 1, False):
            consider("memory", timing.needs_memory(head, fitted(now(), rows, low, high)))
    if now().memory and (length := min(timing.chunk_length(head), longest_chunk)) > 1:
        consider("chunk", length)
    if now().memory or now().relative_actions:
        followed = now().relative_actions or []
        rates = gentleness.gentle_rates(demos, high - low, followed)
        consider("max_action_change", continuous(rates))
    return chosen
