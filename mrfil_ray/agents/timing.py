"""What the demonstrations show of time: whether they lead somewhere, and need memory or chunks."""

import numpy as np
from scipy.linalg import solve
from scipy.spatial.distance import cdist

from mrfil_ray.data.behaviour import circles, evenly_by_distance, standardiser
from mrfil_ray.data.episodes import Episodes
from mrfil_ray.nets.normaliser import Normaliser

MOMENTS, FEW_TURNS, MANY_TURNS = 40, 10, 19
"""Arm tasks wind by 3 to 15, and gaits by 22 and more."""
MOST_ROWS, FEWEST_ROWS, MOST_COLUMNS, FOLDS = 1200, 100, 500, 4
UNEXPLAINED, REMAINING = 0.02, 0.3
"""Memory is taken if this much of a move is unexplained without it, and that share of it with."""
CHUNKS, PERSISTENT = (8, 4, 2), 0.7
"""A chunk lasts while the demonstrator's actions keep this correlation."""


def standardised(values: np.ndarray) -> np.ndarray:
    gain = standardiser(values)
    return np.asarray(((values - values.mean(0)) * gain)[:, gain > 0], float)


def winding(states: np.ndarray) -> float:
    """The length of a path over the mean distance between its states, at a few moments of it."""
    moments = np.sort(np.random.default_rng(0).permutation(len(states))[:MOMENTS])
    distances = cdist(states[moments], states[moments])
    return float(distances.trace(1) / (distances.mean() + 1e-12))


def goes_round(states: np.ndarray) -> bool:
    """Many turns wind much. A few wind no more than jitter does, but come back on themselves."""
    turns, turning = winding(states), evenly_by_distance(states[-5000:], 200)
    return turns > MANY_TURNS or (turns > FEW_TURNS and circles(turning))


def leads_somewhere(demos: Episodes) -> bool:
    if demos.thinned:
        return False
    gain, spans = standardiser(demos.subsample(10_000).observations), np.transpose(demos.spans())
    rounds = [goes_round(demos.observations[start:end] * gain) for start, end in spans[:20]]
    return bool(np.mean(rounds) < 0.5)


def unexplained(inputs: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """Each output's share of variance that a quadratic fit misses on held-out stretches."""
    x, y = standardised(inputs), standardised(outputs)
    linear = x @ x.T / max(x.shape[1], 1)
    kernel, folds = 1 + linear + 0.02 * linear**2, FOLDS * np.arange(len(x)) // len(x)
    misses = []
    for held in (folds == fold for fold in range(FOLDS)):
        known = kernel[~held][:, ~held] + 1e-3 * np.eye(int((~held).sum()))
        misses.append(kernel[held][:, ~held] @ solve(known, y[~held], assume_a="pos") - y[held])
    return np.asarray(np.square(np.concatenate(misses)).clip(max=4).mean(0))


def needs_memory(demos: Episodes, normaliser: Normaliser) -> bool:
    """Whether the last move is hidden from the observation, and tells much about the next one."""
    rows = np.flatnonzero(demos.follows())
    if demos.thinned or len(rows) < FEWEST_ROWS or normaliser.obs_size > MOST_COLUMNS:
        return False
    rows = rows[:: -(-len(rows) // MOST_ROWS)]
    before, now = (normaliser.batch(demos.take(at)) for at in (rows, rows + 1))
    last_move, move = (normaliser.change(batch).numpy() for batch in (before, now))
    if not standardised(move).size or not standardised(last_move).size:
        return False
    if np.mean(unexplained(now.obs.numpy(), last_move) < REMAINING) > 0.5:
        return False
    present = np.hstack([now.obs.numpy(), now.action.numpy()])
    without = unexplained(present, move).mean()
    remembering = unexplained(np.hstack([present, last_move, before.action.numpy()]), move).mean()
    return bool(without > UNEXPLAINED and remembering < REMAINING * without)


def chunk_length(demos: Episodes) -> int:
    """A clone that sees its last action learns to repeat it, unless it must commit to several."""
    actions = standardised(demos.actions)
    for length in CHUNKS:
        later = demos.later(length)
        (rows,) = (later - np.arange(len(demos)) == length).nonzero()
        if 2 * len(rows) <= len(demos) or not actions.size:
            continue
        if 1 - np.square(actions[later[rows]] - actions[rows]).mean() / 2 > PERSISTENT:
            return length
    return 1
