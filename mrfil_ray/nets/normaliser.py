"""The change between the environment's units and the learner's."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mrfil_ray.data.batch import Batch
from mrfil_ray.data.episodes import Episodes, Source
from mrfil_ray.nets.actions import ActionFrame
from mrfil_ray.nets.choices import Choices
from mrfil_ray.nets.features import ObservationFeatures
from mrfil_ray.nets.limits import Limits
from mrfil_ray.settings.features import FeatureSettings

OBS_LIMIT = 15.0
"""Observations are clipped this many spreads from the demonstrations' mean."""
MOST_ROWS = 200_000
"""That statistics are taken from."""


class Normaliser(nn.Module):
    """Standardises features and their one-step changes, and maps actions to [-1, 1].

    With `memory` or `chunk`, its observations and actions are those of `Decisions`.
    """

    fitted: Tensor
    mean: Tensor
    gain: Tensor
    limit: Tensor
    change_mean: Tensor
    change_spread: Tensor
    action_spread: Tensor
    low: Tensor
    high: Tensor
    """Of actions or, where there is a `frame`, of their offsets in it."""

    def __init__(
        self,
        columns: int,
        low: np.ndarray,
        high: np.ndarray,
        features: FeatureSettings | None = None,
    ) -> None:
        super().__init__()
        self.settings = features = features or FeatureSettings()
        self.columns, self.actions, chunk = columns, len(low), features.chunk or 1
        self.features = ObservationFeatures(columns, features)
        framed = features.relative_actions or features.action_angles
        self.frame = ActionFrame(low, high, features) if framed else None
        self.limits = Limits(low, high, features)
        self.obs_size = obs_size = (
            2 * self.features.size + len(low) if features.memory else self.features.size
        )
        counts = np.isin(range(len(low)), features.discrete_actions or []) * (high - low + 1)
        low, high, counts = (np.tile(each, chunk) for each in (low, high, counts.astype(int)))
        self.choices = Choices(counts) if counts.any() else None
        self.action_size = self.choices.size if self.choices else len(low)
        for name, value in {
            "fitted": torch.tensor(False),
            "mean": torch.zeros(obs_size),
            "gain": torch.ones(obs_size),
            "limit": torch.tensor(torch.finfo().max),
            "change_mean": torch.zeros(obs_size),
            "change_spread": torch.ones(obs_size),
            "action_spread": torch.ones(self.action_size),
            "low": torch.tensor(low, dtype=torch.float32),
            "high": torch.tensor(high, dtype=torch.float32),
        }.items():
            self.register_buffer(name, value)

    def fit(self, demos: Episodes) -> None:
        """Take the scales from demonstrations.

        A column that they never vary has no known scale and teaches nothing, so it is ignored.
        """
        demos = demos.subsample(MOST_ROWS)
        seen = self.tensor(np.concatenate([demos.observations, demos.next_observations]))
        self.features.fit(seen[:, : self.columns])
        if self.frame:
            low, high = self.frame.fit(self.tensor(demos.actions), self.tensor(demos.observations))
            self.low.copy_(low)
            self.high.copy_(high)
        seen = self.seen(seen).double()
        self.mean.copy_(seen.mean(0))
        self.gain.copy_(torch.where(varies(seen), self.gains(spread(seen)), 0))
        self.limit.fill_(OBS_LIMIT)
        self.fitted.fill_(True)
        batch = self.batch(demos)
        change, actions = batch.next_obs - batch.obs, batch.action
        self.change_mean.copy_(change.mean(0))
        self.change_spread.copy_(spread(change) + 1e-3)
        if actions.shape[1]:
            if demos.last_actions is not None:
                actions = torch.cat([actions, self.last_actions(demos)])
            self.action_spread.copy_(actions.std(0, correction=0) + 0.01)

    def fit_roughly(self, random_steps: Episodes) -> None:
        """Rescale only the columns that are far from unit size.

        Random steps say too little of where a good policy goes to standardise by.
        """
        seen = self.tensor(random_steps.observations).double()
        std = seen.std(0)
        self.fitted.fill_(True)
        self.gain.copy_(torch.where(varies(seen), std.clamp(0.01, 10) / std, 1))
        self.mean.copy_(torch.where((seen.mean(0) * self.gain).abs() > 10, seen.mean(0), 0))

    def tensor(self, array: np.ndarray) -> Tensor:
        copied = torch.from_numpy(np.array(array, dtype=np.float32))
        return copied.to(self.mean.device, non_blocking=True)

    def seen(self, observation: Tensor) -> Tensor:
        """The features and, with memory, their last move and the last action."""
        if not self.settings.memory:
            return self.features(observation)
        sizes = [self.columns, self.columns, self.actions, 1]
        now, before, action, started = observation.split(sizes, 1)
        features, action = self.features(now), self.offset(action, now)
        remembered = torch.cat([features - self.features(before), action], 1)
        return torch.cat([features, started * remembered], 1)

    def gains(self, spreads: Tensor) -> Tensor:
        if not self.settings.memory:
            return self.features.gain(spreads)
        *features, action = spreads.split([self.features.size] * 2 + [self.actions])
        # Latency is small beside a chunk, and the last action would only invite its repetition.
        single = (self.settings.chunk or 1) == 1
        return torch.cat([*map(self.features.gain, features), single / action])

    def offset(self, env_action: Tensor, observation: Tensor) -> Tensor:
        return self.frame.offset(env_action, observation) if self.frame else env_action

    def obs(self, observation: Tensor) -> Tensor:
        return ((self.seen(observation) - self.mean) * self.gain).clamp(-self.limit, self.limit)

    def noise_like(self, obs: Tensor) -> Tensor:
        """Standard normal, and 0 on the features that are ignored."""
        return torch.randn_like(obs) * (self.gain > 0)

    def action(self, env_action: Tensor, observation: Tensor) -> Tensor:
        offset = self.offset(env_action, observation)
        action = (2 * offset - self.low - self.high) / (self.high - self.low).clamp(min=1e-30)
        return self.choices.expanded(action) if self.choices else action

    def last_actions(self, demos: Episodes) -> Tensor:
        assert demos.last_actions is not None and demos.last_observations is not None
        return self.action(self.tensor(demos.last_actions), self.tensor(demos.last_observations))

    def env_action(self, action: Tensor, observation: Tensor) -> Tensor:
        action = self.choices.collapsed(action) if self.choices else action
        # Clamped, since a runtime's tanh may round to just past 1.
        action = torch.lerp(self.low, self.high, (action + 1) / 2).clamp(self.low, self.high)
        return self.frame.action(action, observation) if self.frame else action

    def change(self, batch: Batch) -> Tensor:
        """The standardised step from `obs` to `next_obs`, which is what models predict."""
        return (batch.next_obs - batch.obs - self.change_mean) / self.change_spread

    def next_obs(self, obs: Tensor, change: Tensor) -> Tensor:
        moved = torch.addcmul(obs + self.change_mean, change, self.change_spread)
        return F.hardtanh(moved, -OBS_LIMIT, OBS_LIMIT)

    def batch(self, steps: Episodes) -> Batch:
        actions, observations = self.tensor(steps.actions), self.tensor(steps.observations)
        return Batch(
            obs=self.obs(observations),
            action=self.action(actions, observations) if actions.shape[1] else actions,
            next_obs=self.obs(self.tensor(steps.next_observations)),
            terminal=self.tensor(steps.terminals),
            outcome=self.tensor(steps.outcome),
            corrected=self.tensor(steps.source == Source.INTERVENTION),
            task_reward=None if steps.task_rewards is None else self.tensor(steps.task_rewards),
            reward=None if steps.rewards is None else self.tensor(steps.rewards),
        )


def spread(x: Tensor) -> Tensor:
    """Each column's standard deviation, raised where rare spikes would dwarf it."""
    return torch.maximum(x.std(0, correction=0), (x.amax(0) - x.amin(0)) / OBS_LIMIT)


def varies(x: Tensor) -> Tensor:
    """Which columns change by more than float32's rounding, or a simulator's."""
    return x.amax(0) - x.amin(0) > 5e-7 * x.abs().amax(0) + 1e-12
