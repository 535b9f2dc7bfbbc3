"""Policies: all that lies between a raw observation and an action in the environment's units."""

import torch
from torch import Tensor, nn

from mrfil_ray.nets.actor import Actor, Hybrid, SquashedGaussian, TimedActor
from mrfil_ray.nets.normaliser import Normaliser
from mrfil_ray.settings import RunSettings


def make_actor(normaliser: Normaliser, settings: RunSettings) -> Actor:
    sizes = normaliser.obs_size, normaliser.action_size, settings.hidden
    return Actor(*sizes, settings.max_log_std, normaliser.choices)


class Policy(nn.Module):
    """What acts, and what is exported. It shares its parts with the agent that trains them.

    Its state, where it needs one, holds the last observation, the last action, a 1, and then how
    many actions of the present chunk are left, and those. It is all zeros at an episode's start.
    """

    def __init__(self, normaliser: Normaliser, actor: Actor) -> None:
        super().__init__()
        self.normaliser, self.actor = normaliser, actor
        settings, actions = normaliser.settings, normaliser.actions
        self.chunk, self.noise_size = settings.chunk or 1, normaliser.action_size
        self.layout = [normaliser.columns, actions, 1, 1, (self.chunk - 1) * actions]
        needs_state = settings.memory or self.chunk > 1 or any(settings.max_action_change or [])
        self.state_size = sum(self.layout) if needs_state else 0

    def forward(
        self, observation: Tensor, state: Tensor | None = None, noise: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """The action and the next state. With standard normal `noise`, the action is a sample."""
        distribution = self.decide(observation, state)
        decided = distribution.mode() if noise is None else distribution.sample(noise)
        return self.play(decided, observation, state)

    def decide(self, observation: Tensor, state: Tensor | None) -> SquashedGaussian | Hybrid:
        if state is not None and self.normaliser.settings.memory:
            observation = torch.cat([observation, state[:, : sum(self.layout[:3])]], 1)
        return self.actor(self.normaliser.obs(observation))

    def play(
        self, decided: Tensor, observation: Tensor, state: Tensor | None
    ) -> tuple[Tensor, Tensor | None]:
        """From an actor's output, which is used only if no chunk is being played out."""
        actions, size = self.normaliser.env_action(decided, observation), self.normaliser.actions
        limits = self.normaliser.limits
        if state is None:
            return limits.in_range(limits.switched(actions)), None
        _, last, started, left, waiting = state.split(self.layout, 1)
        if self.chunk > 1:
            actions = torch.where(left > 0.5, torch.cat([waiting, last], 1), actions)
            left = torch.where(left > 0.5, left, self.chunk) - 1
        action = limits.switched(actions[:, :size])
        action = limits.in_range(limits.at_rate(action, last, started, observation))
        parts = [observation, action, torch.ones_like(started), left, actions[:, size:]]
        return action, torch.cat(parts, 1)


class TimedPolicy(nn.Module):
    """A deterministic policy whose state is the step's number within its episode, int64 [batch]."""

    def __init__(self, normaliser: Normaliser, actor: TimedActor) -> None:
        super().__init__()
        self.normaliser, self.actor = normaliser, actor

    def forward(self, observation: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        action = self.actor(self.normaliser.obs(observation), state)
        return self.normaliser.env_action(action, observation), state + 1
