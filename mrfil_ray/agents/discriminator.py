"""The adversarial reward of GAIL and SAM."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mrfil_ray.agents.descent import Descent, Tally
from mrfil_ray.agents.networks import MLP
from mrfil_ray.agents.replay import Batch, Ring, Steps
from mrfil_ray.agents.units import Units

if TYPE_CHECKING:
    from mrfil_ray.agents.methods import DiscriminatorSettings


class Discriminator(nn.Module):
    """Tells demonstrated transitions from the learner's.

    With `absorbing`, termination leads to one more state, whose reward is learned as DAC does.
    """

    ending_rate: Tensor
    """The share of the learner's steps that terminate."""

    def __init__(self, settings: DiscriminatorSettings, units: Units, demos: Steps) -> None:
        super().__init__()
        self.settings, self.units = settings, units
        if settings.termination == "success":
            # Every demonstration finished, whether or not its format could say so.
            demos = demos._replace(terminals=demos.terminals | demos.timeouts)
        self.demos, self.expert_ending_rate = demos, float(demos.terminals.mean())
        inputs = units.states + (units.states if settings.observations_only else units.actions)
        self.net = MLP([inputs, *settings.discriminator_hidden, 1], activation=torch.tanh)
        self.descent = Descent(self.net.parameters(), settings.discriminator_lr)
        self.register_buffer("ending_rate", torch.tensor(0.0))

    def inputs(self, batch: Batch) -> Tensor:
        s, a, _, s2, _ = batch
        return torch.cat([s, self.units.change(s, s2) if self.settings.observations_only else a], 1)

    def reward(self, batch: Batch) -> Tensor:
        """-log(1 - D), with its slopes."""
        return F.softplus(self.net(self.inputs(batch)))[:, 0]

    @torch.no_grad()
    def forward(self, batch: Batch) -> Tensor:
        """The reward, and the absorbing state's for ever after a termination."""
        reward = self.reward(batch)
        if not self.settings.absorbing:
            return reward
        # For one state, the best D is the expert's share of the visits to it.
        odds = self.expert_ending_rate / (self.ending_rate + self.expert_ending_rate / 20 + 1e-9)
        gamma = self.settings.gamma
        return reward + batch.done * gamma / (1 - gamma) * odds.log1p()

    def keep_up(self, real: Ring, count: int, tally: Tally) -> None:
        """Make the updates that `count` new steps have earned."""
        for _ in range(math.ceil(count * self.settings.discriminator_updates_per_step)):
            self.update(real.sample(128), tally)

    def update(self, visited: Batch, tally: Tally) -> None:
        expert = self.inputs(self.units.draw(self.demos, len(visited.s)))
        learner = self.inputs(visited)
        between = torch.lerp(expert, learner, torch.rand_like(expert[:, :1])).requires_grad_()
        (slope,) = torch.autograd.grad(self.net(between).sum(), between, create_graph=True)
        shown, seen = self.net(torch.cat([expert, learner]))[:, 0].chunk(2)
        label = self.settings.expert_label
        loss = (F.softplus(shown) - label * shown).mean() + F.softplus(seen).mean()
        penalty = (slope.norm(dim=1) - 1).square().mean()
        self.descent.step(loss + self.settings.gradient_penalty * penalty)
        self.ending_rate.lerp_(visited.done.mean(), 0.02)
        accuracy = torch.cat([shown > 0, seen < 0]).float().mean()
        tally.add(discriminator_loss=loss, discriminator_accuracy=accuracy)
