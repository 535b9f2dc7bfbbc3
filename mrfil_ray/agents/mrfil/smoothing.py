"""Estimates of the states behind noisy observations, from the steps before and after each."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from mrfil_ray.data.episodes import Episodes
from mrfil_ray.data.noise import REACH, most_by_chance

MOST_ROWS, MOST_WINDOWS = 200_000, 20_000


class Smoother:
    """The best linear estimate under white noise of a known size. With no noise it does nothing.

    Where noise is as large as a step's change, a model fitted on observations learns that every
    deviation dies out by itself, and the actor unlearns its balance.
    """

    def __init__(self, noise: Sequence[float] | None, demos: Episodes) -> None:
        self.demos, self.gains = demos, dict[tuple[int, int], np.ndarray]()
        if not noise:
            return
        demos = demos.take(slice(MOST_ROWS))
        seen, _, before, after = laid_out(demos)
        self.mean = seen.mean(0)
        self.scale = np.maximum(noise, 1e-3 * seen.std(0) + 1e-12)
        (whole,) = (np.minimum(before, after) == REACH).nonzero()
        centres = whole[:: 1 + len(whole) // MOST_WINDOWS]
        windows = self.windows(seen, centres, REACH, REACH)
        # In these units noise has variance 1.
        variances, axes = np.linalg.eigh(windows.T @ windows / len(windows))
        covariance = (axes * np.where(variances > most_by_chance(windows), variances, 1)) @ axes.T
        size = len(self.mean)
        for back, on in product(range(REACH + 1), repeat=2):
            part = slice((REACH - back) * size, (REACH + on + 1) * size)
            self.gains[back, on] = np.linalg.inv(covariance[part, part])[back * size :][:size].T
        self.demos = self.smoothed(demos)

    def windows(self, seen: np.ndarray, centres: np.ndarray, back: int, on: int) -> np.ndarray:
        around = seen[centres[:, None] + np.arange(-back, on + 1)]
        return ((around - self.mean) / self.scale).reshape(len(centres), -1)

    def smoothed(self, steps: Episodes) -> Episodes:
        """By Tweedie's formula: the noise to expect is the precision matrix times the window."""
        seen, places, before, after = laid_out(steps)
        states = seen.astype(np.float32)
        for (back, on), gain in self.gains.items():
            if len(centres := np.flatnonzero((before == back) & (after == on))):
                states[centres] -= self.scale * (self.windows(seen, centres, back, on) @ gain)
        return replace(steps, observations=states[places], next_observations=states[places + 1])

    def rounds(self, steps: Episodes, size: int) -> Episodes:
        """Smoothed `size` steps at a time, as they came, so that a resumed run gets the same.

        Estimates do not join up across rounds, so an episode's part in each counts as an episode.
        """
        if not self.gains:
            return steps
        parts = (self.smoothed(steps.take(slice(i, i + size))) for i in range(0, len(steps), size))
        return Episodes.concatenate([numbered_apart(part) for part in parts])


def numbered_apart(part: Episodes) -> Episodes:
    """With episode numbers that also tell the time at which each episode enters `part`."""
    _, first, index = np.unique(part.episode, return_index=True, return_inverse=True)
    return replace(part, episode=(part.episode.astype(np.int64) << 32) + part.time[first][index])


def laid_out(steps: Episodes) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each observation once; each row's place there; and the neighbours before and after each."""
    ends = np.flatnonzero(np.append(~steps.follows(), True)) + 1
    seen = np.insert(steps.observations, ends, steps.next_observations[ends - 1], 0).astype(float)
    lengths = np.diff(ends, prepend=0)
    places = np.arange(len(steps)) + np.repeat(np.arange(len(ends)), lengths)
    index = np.arange(len(seen))
    last = np.repeat(ends + np.arange(len(ends)), lengths + 1)
    first = last - np.repeat(lengths, lengths + 1)
    return seen, places, np.minimum(index - first, REACH), np.minimum(last - index, REACH)
