"""The adversarial reward of GAIL and SAM."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mrfil_ray.learning.descent import Descent, Tally
from mrfil_ray.learning.networks import MLP
from mrfil_ray.learning.replay import Batch, Steps
from mrfil_ray.learning.units import Units

if TYPE_CHECKING:
    from mrfil_ray.settings.methods import DiscriminatorSettings


class Discriminator(nn.Module):
    """Tells demonstrated transitions from the learner's.

    With `absorbing`, termination leads to one more state, whose reward is learned as DAC does.
    """

    def __init__(self, settings: DiscriminatorSettings, units: Units, demos: Steps) -> None:
        super().__init__()
        self.settings, self.units = settings, units
        if settings.termination == "success":
            # Every demonstration finished, whether or not its format could say so.
            demos = demos._replace(terminals=demos.terminals | demos.timeouts)
        self.demos = demos
        inputs = units.states + (units.states if settings.observations_only else units.actions) + 1
        self.net = MLP([inputs, *settings.discriminator_hidden, 1], activation=torch.tanh)
        self.descent = Descent(self.net.parameters(), settings.discriminator_lr)
        self.absorbed = torch.eye(inputs)[-1:]

    def inputs(self, batch: Batch) -> Tensor:
        s, a, _, s2, _ = batch
        second = self.units.change(s, s2) if self.settings.observations_only else a
        return F.pad(torch.cat([s, second], 1), (0, 1))

    @torch.no_grad()
    def forward(self, batch: Batch) -> Tensor:
        """-log(1 - D), and the absorbing state's for ever after a termination."""
        reward = F.softplus(self.net(self.inputs(batch)))[:, 0]
        if not self.settings.absorbing:
            return reward
        gamma = self.settings.gamma
        return reward + batch.done * gamma / (1 - gamma) * F.softplus(self.net(self.absorbed))[0]

    def examples(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Inputs, and the weight that the absorbing state has beside them."""
        stay = 1 / (1 - self.settings.gamma) if self.settings.absorbing else 0
        return self.inputs(batch), stay * batch.done.mean()

    def update(self, visited: Batch, tally: Tally) -> None:
        expert, expert_absorbed = self.examples(self.units.draw(self.demos, len(visited.s)))
        learner, learner_absorbed = self.examples(visited)
        between = torch.lerp(expert, learner, torch.rand_like(expert[:, :1])).requires_grad_()
        (slope,) = torch.autograd.grad(self.net(between).sum(), between, create_graph=True)
        logits = self.net(torch.cat([expert, learner, self.absorbed]))[:, 0]
        shown, seen, absorbed = logits.split(len(expert))
        label = self.settings.expert_label
        loss = (F.softplus(shown) - label * shown).mean() + F.softplus(seen).mean()
        loss = loss + expert_absorbed * F.softplus(-absorbed[0])
        loss = loss + learner_absorbed * F.softplus(absorbed[0])
        penalty = (slope.norm(dim=1) - 1).square().mean()
        self.descent.step(loss + self.settings.gradient_penalty * penalty)
        accuracy = torch.cat([shown > 0, seen < 0]).float().mean()
        tally.add(discriminator_loss=loss, discriminator_accuracy=accuracy)
