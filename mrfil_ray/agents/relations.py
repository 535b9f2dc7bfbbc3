"""Differences between points that are given in different frames or units.

While a hand carries an object, each of the object's columns moves as a fixed mixture of the hand's.
That mixture takes the hand into the object's frame.
"""

import numpy as np

from mrfil_ray.data.episodes import Episodes
from mrfil_ray.settings.features import Relation

MOST_COLUMNS, FEWEST_ROWS, WIDTH = 80, 30, 3
MISFIT = 0.05
"""The largest median error of a carried column's move, as a share of the median move."""
STILL = 0.1
"""The least share of the hand's moves in which the object still waits to be carried."""


def carried(moves: np.ndarray, by: np.ndarray, time: np.ndarray) -> tuple[float, np.ndarray]:
    """The misfit and the weights of a robust linear fit, on the rows in which the column moves."""
    size = abs(moves)
    moving = size > 0.1 * np.quantile(size, 0.95)
    if moving.sum() < max(FEWEST_ROWS, len(moves) / 6):
        return np.inf, np.zeros(0)
    usual, trust = np.median(size[moving]), np.ones(moving.sum())
    for _ in range(6):
        weights = np.linalg.lstsq(by[moving] * trust[:, None], moves[moving] * trust)[0]
        misses = abs(by[moving] @ weights - moves[moving]) / usual
        trust = 1 / (misses + MISFIT / 2)
    expected = abs(by @ weights)
    hand_moves = expected > usual / 4
    waiting = hand_moves & (size < expected / 10) & (time < np.median(time[moving]))
    return float(np.median(misses)) if waiting.sum() > STILL * hand_moves.sum() else np.inf, weights


def find_relations(
    demos: Episodes, pairs: list[tuple[int, int]], unusable: list[int]
) -> list[Relation]:
    """For each column, the few in a row that carry it, unless a plain difference relates them."""
    moves = (demos.next_observations - demos.observations).astype(float)
    count, varies = moves.shape[1], moves.std(0) > 0
    varies[unusable] = False
    if count > MOST_COLUMNS:
        return []
    found = []
    for column in np.flatnonzero(varies).tolist():
        related = {
            column,
            *(one + other - column for one, other in pairs if column in (one, other)),
        }
        fits = [
            (*carried(moves[:, column], moves[:, window], demos.time), window)
            for first in range(count - WIDTH + 1)
            if varies[window := list(range(first, first + WIDTH))].all() and column not in window
        ]
        if not fits:
            continue
        misfit, weights, window = min(fits, key=lambda fit: fit[0])
        if misfit < MISFIT and related.isdisjoint(window):
            found.append(
                (column, [(i, float(f"{w:.5g}")) for i, w in zip(window, weights, strict=True)])
            )
    return found
