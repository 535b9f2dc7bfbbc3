"""Working out from the demonstrations what the learner should see and say.

Each kind of feature is proposed by what the recording shows. It is kept if the actions of a
held-out episode are then better predicted from the nearest states of the other episodes.
"""

import math
from typing import Any

import numpy as np
import torch

from mrfil_ray.data.episodes import Episodes
from mrfil_ray.nets.compute import computing
from mrfil_ray.nets.features import wrapped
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
    change = np.abs(after - before)
    jumps = (change > 1.75 * math.pi).any(0)
    smooth = ~((change > 0.25 * math.pi) & (change <= 1.75 * math.pi)).any(0)
    one_turn = np.ptp(np.concatenate([before, after]), axis=0) <= math.tau + 1e-3
    return list(map(int, np.flatnonzero(jumps & smooth & one_turn)))


def flickering(demos: Episodes) -> list[int]:
    """Columns that only go back and forth between a few nearly equal values."""
    seen = np.sort(demos.observations, 0)
    levels = 1 + (np.diff(seen, axis=0) > 0).sum(0)
    tiny = seen[-1] - seen[0] <= 0.02 * np.maximum(np.abs(seen).max(0), 1)
    change = demos.next_observations - demos.observations
    both_ways = np.minimum((change > 0).sum(0), (change < 0).sum(0)) >= levels
    return list(map(int, np.flatnonzero((levels <= 4) & tiny & both_ways)))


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
    best = [k for k in np.argsort(score, kind="stable")[:MOST_PAIRS] if score[k] < PINNED]
    return sorted((int(columns[i[k]]), int(columns[j[k]])) for k in best)


@torch.no_grad()
def held_out_error(
    features: FeatureSettings, rows: Episodes, low: np.ndarray, high: np.ndarray
) -> float:
    """Of each row's action, predicted from its neighbours in other episodes."""
    normaliser = Normaliser(rows.observations.shape[1], low, high, features)
    normaliser.fit(rows)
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
    given: FeatureSettings, demos: Episodes, low: np.ndarray, high: np.ndarray
) -> dict[str, Any]:
    """Values for the settings that `given` leaves open, where the demonstrations call for any."""
    rows = demos.subsample(MOST_ROWS)
    head = demos.take(slice(MOST_VALUES // demos.observations.shape[1]))
    chosen: dict[str, Any] = {}

    def error(**more: Any) -> float:
        with computing(0, 1, False):
            return held_out_error(given.model_copy(update=chosen | more), rows, low, high)

    def consider(name: str, value: list[Any], bar: float | None = None) -> None:
        is_open = value and getattr(given, name) is None
        if is_open and (bar is None or error(**{name: value}) < bar * error()):
            chosen[name] = value

    consider("angles", wrapping(head.observations, head.next_observations))
    consider("action_angles", turning_actions(head, low, high))
    consider("ignored_columns", flickering(head), NO_WORSE)
    consider("relative_actions", followed_columns(rows), BETTER)
    now = given.model_copy(update=chosen)
    unusable = [*(now.angles or []), *(now.ignored_columns or [])]
    consider("differences", pinned_pairs(demos, unusable), BETTER)
    return chosen
