"""Steps as a policy with memory, or with chunks of actions, decides on them."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from mrfil_ray.data.episodes import Episodes
from mrfil_ray.settings.features import FeatureSettings


def with_memory(steps: Episodes) -> Episodes:
    """Each observation is followed by the one before, its action, and 1 (all 0 at a start)."""
    remembered = np.hstack([steps.observations, steps.actions, np.ones((len(steps), 1), "f4")])
    before = np.roll(remembered, 1, 0) * np.r_[False, steps.follows()][:, None]
    after = np.hstack([steps.next_observations, remembered])
    return replace(
        steps,
        observations=np.hstack([steps.observations, before]),
        next_observations=after,
        last_observations=None if steps.last_rows is None else after[steps.last_rows],
    )


def in_chunks(steps: Episodes, length: int) -> Episodes:
    """A row for `length` steps from each step on. Past a termination, the last action repeats."""
    end = steps.later(length - 1)
    (rows,) = ((end - np.arange(len(steps)) == length - 1) | steps.terminals[end]).nonzero()
    ahead = rows[:, None] + np.arange(length)
    window = np.minimum(ahead, end[rows, None])
    return replace(
        steps.take(window[:, -1]),
        observations=steps.observations[rows],
        actions=steps.actions[window].reshape(len(rows), length * steps.actions.shape[1]),
        time=steps.time[rows],
        source=steps.source[window].max(1),
        rewards=None
        if steps.rewards is None
        else (steps.rewards[window] * (ahead == window)).sum(1),
        last_actions=None if steps.last_actions is None else np.tile(steps.last_actions, length),
        last_rows=None,
    )


class Decisions:
    """Gives the same rows however a run's steps are split into rounds."""

    def __init__(self, settings: FeatureSettings) -> None:
        self.memory, self.chunk = bool(settings.memory), settings.chunk or 1
        self.left_out = settings.left_out_episodes
        self.tails: dict[int, Episodes] = {}
        """The last steps of each episode that is under way."""

    def of(self, steps: Episodes) -> Episodes:
        """For whole episodes."""
        steps = with_memory(steps) if self.memory else steps
        return in_chunks(steps, self.chunk) if self.chunk > 1 else steps

    def of_demos(self, demos: Episodes) -> Episodes:
        demos = self.of(demos)
        return demos.take(~np.isin(demos.episode, self.left_out)) if self.left_out else demos

    def add(self, steps: Episodes) -> Episodes:
        """The decisions that these steps complete. There may be none."""
        if not self.memory and self.chunk == 1:
            return steps
        parts, edges = [], [0, *np.flatnonzero(~steps.follows()) + 1, len(steps)]
        for start, end in pairwise(edges):
            part, number = steps.take(slice(start, end)), int(steps.episode[start])
            tail = self.tails.pop(number, part.take(slice(0)))
            part = Episodes.concatenate([tail, part])
            if not (part.terminals[-1] or part.timeouts[-1]):
                self.tails[number] = part.take(slice(-self.chunk, None))
            parts.append(self.of(part).take(slice(int(len(tail) == self.chunk), None)))
        return Episodes.concatenate(parts)
