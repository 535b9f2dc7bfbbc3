"""Policies: all that lies between a raw observation and an action in the environment's units."""

from typing import NamedTuple

from torch import Tensor, nn

from mrfil_ray.nets.actor import Actor, SquashedGaussian, TimedActor
from mrfil_ray.nets.normaliser import Normaliser


class ActionDistribution(NamedTuple):
    """An actor's distribution, in the environment's units."""

    normalised: SquashedGaussian
    normaliser: Normaliser
    observation: Tensor

    def mode(self) -> Tensor:
        return self.normaliser.env_action(self.normalised.mode(), self.observation)

    def sample(self, noise: Tensor | None = None) -> Tensor:
        """`noise` is standard normal, and is drawn unless given."""
        return self.normaliser.env_action(self.normalised.sample(noise), self.observation)


class Deterministic(NamedTuple):
    action: Tensor

    def mode(self) -> Tensor:
        return self.action


class Policy(nn.Module):
    """What acts, and what is exported. It shares its parts with the agent that trains them."""

    def __init__(self, normaliser: Normaliser, actor: Actor) -> None:
        super().__init__()
        self.normaliser, self.actor = normaliser, actor

    def forward(
        self, observation: Tensor, state: Tensor | None = None
    ) -> tuple[ActionDistribution, Tensor | None]:
        """`state` is what a policy carries from step to step. This one carries nothing."""
        normalised = self.actor(self.normaliser.obs(observation))
        return ActionDistribution(normalised, self.normaliser, observation), state


class TimedPolicy(nn.Module):
    """A policy whose state is the step's number within its episode, int64 [batch]."""

    def __init__(self, normaliser: Normaliser, actor: TimedActor) -> None:
        super().__init__()
        self.normaliser, self.actor = normaliser, actor

    def forward(self, observation: Tensor, state: Tensor) -> tuple[Deterministic, Tensor]:
        action = self.actor(self.normaliser.obs(observation), state)
        return Deterministic(self.normaliser.env_action(action, observation)), state + 1
