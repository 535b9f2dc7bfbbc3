"""How much white noise each observed column carries, estimated from the demonstrations alone.

A few observations in a row vary in only some of the directions that are open to them, as they obey
the dynamics. White noise fills all the others evenly, which a fast or jittery movement does not.
"""

import numpy as np

from mrfil_ray.data.episodes import Episodes

REACH = 3
"""The observations on each side of a window's middle one."""
WINDOW, MOST_ROWS, ROUNDS = 2 * REACH + 1, 20_000, 30
LEAST_FLOOR = 0.35
"""The share of directions that noise alone must explain. Without noise, gaits show up to 0.29."""
LEAST_SHARE = 0.25
"""Of the median column's change in a step, below which noise does no harm."""


def white_noise(demos: Episodes) -> list[float] | None:
    """Each column's standard deviation by factor analysis, if noise is both evident and large."""
    demos = demos.take(slice(MOST_ROWS))
    seen = demos.observations.astype(float)
    spread, ahead = seen.std(0), np.arange(WINDOW)
    (firsts,) = (demos.later(WINDOW - 1) == np.arange(len(seen)) + WINDOW - 1).nonzero()
    varying = spread > 1e-6 * abs(seen).max(0)
    if not (varying.any() and len(firsts)):
        return None
    standard = (seen - seen.mean(0))[:, varying] / spread[varying]
    windows = standard[firsts[:, None] + ahead].reshape(len(firsts), -1)
    variances, floor = noise_floor(windows)
    noise = np.zeros_like(spread)
    noise[varying] = np.sqrt(variances) * spread[varying]
    change = (demos.next_observations - seen).std(0)
    if floor < LEAST_FLOOR or np.median((noise / (change + 1e-30))[varying]) < LEAST_SHARE:
        return None
    return [float(f"{each:.3g}") for each in noise]


def most_by_chance(windows: np.ndarray) -> float:
    """The largest variance in any direction that a sample this size of unit noise shows."""
    return float(1 + np.sqrt(windows.shape[1] / len(windows))) ** 2


def noise_floor(windows: np.ndarray) -> tuple[np.ndarray, float]:
    """Each column's variance of noise, and the share of directions that hold nothing else."""
    count, size = windows.shape
    covariance = windows.T @ windows / count + 1e-9 * np.eye(size)
    chance = most_by_chance(windows)
    variances = 1 / np.linalg.inv(covariance).diagonal().reshape(WINDOW, -1).max(0)
    for _ in range(ROUNDS):
        scale = np.sqrt(np.tile(variances, WINDOW))
        values, axes = np.linalg.eigh(covariance / np.outer(scale, scale))
        shares = np.square(axes).reshape(WINDOW, -1, size).sum(0) * (values < chance)
        variances = variances * (shares @ values) / (shares.sum(1) + 1e-12) + 1e-9
    return variances, float((values < chance).mean())
