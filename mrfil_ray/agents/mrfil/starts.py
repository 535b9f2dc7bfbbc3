"""The states that imagined rollouts start from."""

import torch
from torch import Tensor

from mrfil_ray.agents.mrfil.settings import MRFILSettings
from mrfil_ray.data.batch import pick
from mrfil_ray.data.stores import ReplayBuffer
from mrfil_ray.nets.mixing import Demos
from mrfil_ray.nets.normaliser import OBS_LIMIT

MOST_LANDMARKS = 4000
MAX_WEIGHT = 10.0
"""Of the loneliest landmarks, against the median one's."""
OPENINGS_AMONG = 10_000
"""The real steps among which episodes' openings are sought."""


class Landmarks:
    """Demonstrated states, drawn evenly over the space that they cover.

    Most rows repeat a steady gait. Episodes fail where rows are few, as in getting under way.
    """

    def __init__(self, demos: Demos) -> None:
        self.demos = demos
        self.obs = demos.to_batch(demos.episodes.subsample(MOST_LANDMARKS)).obs
        nearest = max(len(self.obs) // 100, 3)
        room = torch.cat(
            [
                torch.cdist(part, self.obs).kthvalue(nearest, 1).values + 1e-3
                for part in self.obs.split(500)
            ]
        )
        self.weights = (room / room.median()).square().clamp(max=MAX_WEIGHT)
        low, high = self.obs.aminmax(dim=0)
        margin, limit = (high - low) / 2, 0.99 * OBS_LIMIT
        self.low, self.high = (low - margin).clamp(min=-limit), (high + margin).clamp(max=limit)

    def beyond(self, obs: Tensor) -> Tensor:
        """Whether each feature is far outside its demonstrated range in all of these states."""
        return ((obs < self.low) | (obs > self.high)).all(0)

    def sample(self, count: int) -> Tensor:
        if self.demos.mixed:
            return self.demos.sample(count).obs
        return pick(self.obs, torch.multinomial(self.weights, count, replacement=True))


class Starts:
    """A third each: visited states, the ends of earlier rollouts, and demonstrated states.

    The second kind joins rollouts into long imagined episodes, in which slow drifts show. A gait's
    long episodes hardly show how to get under way, so an actor could come to rest inside it for
    good. It therefore also practises from real openings, and from between demonstrated states.
    """

    episode_starts: Tensor

    def __init__(
        self,
        settings: MRFILSettings,
        landmarks: Landmarks,
        replay: ReplayBuffer,
        imagined: ReplayBuffer,
    ) -> None:
        self.settings, self.normaliser = settings, landmarks.demos.normaliser
        self.landmarks, self.replay, self.imagined = landmarks, replay, imagined

    def sample(self) -> Tensor:
        count, third = self.settings.branches, self.settings.branches // 3
        parts = [store.sample(third).next_obs for store in (self.replay, self.imagined) if store]
        demonstrated = self.landmarks.sample(count - third * len(parts))
        if not self.settings.directed:
            inside = demonstrated[: count // 8]
            others = self.landmarks.sample(count)[: len(inside)]
            inside.lerp_(others, torch.rand_like(inside[:, :1]))
            if self.replay:
                parts[0][: third // 2] = self.openings(third // 2)
        obs = torch.cat([*parts, demonstrated])
        return obs.add_(self.normaliser.noise_like(obs), alpha=self.settings.start_noise)

    def find_episode_starts(self) -> None:
        """To be called when real steps have been added."""
        rows = torch.arange(min(len(self.replay), OPENINGS_AMONG), device=self.replay.device)
        _, time = self.replay.clock(rows)
        self.episode_starts = rows[(time == 0) | (rows == 0)]

    def openings(self, count: int) -> Tensor:
        """States from the first steps of real episodes."""
        firsts, length = self.episode_starts, self.settings.opening_steps
        picks = torch.randint(len(firsts) * length, (count,), device=firsts.device)
        return self.replay.at(firsts[picks // length] + picks % length).obs
