"""Actors: from normalised observations to distributions over actions in [-1, 1]."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mrfil_ray.nets.choices import Choices
from mrfil_ray.nets.mlp import MLP, paired

MIN_LOG_STD = -5.0


class SquashedGaussian(NamedTuple):
    """tanh(N(mean, std)). Samples are reparameterised."""

    mean: Tensor
    log_std: Tensor

    def mode(self) -> Tensor:
        return self.mean.tanh()

    def sample(self, noise: Tensor | None = None) -> Tensor:
        """`noise` is standard normal, and is drawn unless given."""
        noise = torch.randn_like(self.mean) if noise is None else noise
        return torch.addcmul(self.mean, self.log_std.exp(), noise).tanh()

    def sample_with_log_prob(self) -> tuple[Tensor, Tensor]:
        noise = torch.randn_like(self.mean)
        raw = torch.addcmul(self.mean, self.log_std.exp(), noise)
        # log(1 - tanh(x)^2) = 2 (log 2 - x - softplus(-2x)), which stays finite for large x.
        varying = 2 * (raw + F.softplus(-2 * raw)) - self.log_std - 0.5 * noise.square()
        constant = raw.shape[1] * (2 * math.log(2) + 0.5 * math.log(2 * math.pi))
        return raw.tanh(), varying.sum(1) - constant


class Hybrid(NamedTuple):
    """A squashed Gaussian over the continuous actions, and a categorical over each discrete one."""

    mean: Tensor
    """The logits, where actions are discrete."""
    log_std: Tensor
    choices: Choices

    @property
    def gaussian(self) -> SquashedGaussian:
        first = self.choices.first
        return SquashedGaussian(self.mean[:, :first], self.log_std[:, :first])

    def mode(self) -> Tensor:
        """With the expected one-hot columns, of which the largest is the mode's."""
        return torch.cat([self.gaussian.mode(), 2 * self.choices.probabilities(self.mean) - 1], 1)

    def sample(self, noise: Tensor | None = None) -> Tensor:
        noise = torch.randn_like(self.mean) if noise is None else noise
        continuous = self.gaussian.sample(noise[:, : self.choices.first])
        return torch.cat([continuous, 2 * self.choices.draw(self.mean, noise) - 1], 1)

    def sample_with_log_prob(self) -> tuple[Tensor, Tensor]:
        """The discrete actions add the expectation of theirs, which has less noise."""
        continuous, log_prob = self.gaussian.sample_with_log_prob()
        hot = 2 * self.choices.draw(self.mean, torch.randn_like(self.mean)) - 1
        return torch.cat([continuous, hot], 1), log_prob - self.choices.entropy(self.mean)


class Actor(nn.Module):
    def __init__(
        self,
        obs_size: int,
        action_size: int,
        hidden: Sequence[int],
        max_log_std: float,
        choices: Choices | None = None,
    ) -> None:
        super().__init__()
        self.net = MLP([obs_size, *hidden, 2 * action_size])
        self.action_size, self.max_log_std, self.choices = action_size, max_log_std, choices

    def forward(self, obs: Tensor) -> SquashedGaussian | Hybrid:
        mean, log_std = self.net(obs).chunk(2, 1)
        return self.distribution(mean, log_std.clamp(MIN_LOG_STD, self.max_log_std))

    def distribution(self, mean: Tensor, log_std: Tensor) -> SquashedGaussian | Hybrid:
        if self.choices:
            return Hybrid(mean * self.choices.gain, log_std, self.choices)
        return SquashedGaussian(mean, log_std)

    def mode(self, obs: Tensor) -> Tensor:
        """The distribution's mode, without the cost of its width."""
        mean = self.net(obs)[:, : self.action_size]
        return self.distribution(mean, mean).mode()


class TimedActor(nn.Module):
    """A deterministic actor per time step. Past the horizon, the last one acts."""

    stage: Tensor
    """The time step that is being trained, and the only one that explores."""

    def __init__(
        self, obs_size: int, action_size: int, hidden: Sequence[int], horizon: int, std: float
    ) -> None:
        super().__init__()
        self.horizon, self.std = horizon, std
        self.net = MLP([obs_size, *hidden, action_size], members=horizon)
        for last in self.net.layers[-1]:
            nn.init.zeros_(last)
        self.register_buffer("stage", torch.tensor(0))

    def forward(self, obs: Tensor, step: Tensor) -> Tensor:
        """Each row's action, by the actor of its own time step."""
        step, x = step.clamp(0, self.horizon - 1), obs[:, None]
        for i, (weight, bias) in enumerate(self.net.layers):
            x = (x.relu() if i else x) @ weight[step] + bias[step]
        return x[:, 0].tanh()

    def parameters_at(self, step: int) -> list[Tensor]:
        return [stacked[min(step, self.horizon - 1)] for stacked in self.net.weights]

    def explore(self, obs: Tensor, step: int) -> Tensor:
        action = action_of(self.parameters_at(step), obs)
        if step != self.stage:
            return action
        return (action + self.std * torch.randn_like(action)).clamp(-1, 1)


def action_of(parameters: list[Tensor], obs: Tensor) -> Tensor:
    """By one time step's parameters of a `TimedActor`."""
    for i, (weight, bias) in enumerate(paired(parameters)):
        obs = torch.addmm(bias, obs.relu() if i else obs, weight)
    return obs.tanh()
