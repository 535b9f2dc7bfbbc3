"""MobILE's ensemble of dynamics models."""

from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor, nn

from mrfil_ray.agents.descent import Descent
from mrfil_ray.agents.networks import MLP
from mrfil_ray.agents.replay import Batch
from mrfil_ray.agents.units import Units


class Dynamics(nn.Module):
    """Predicts the standardised change of state, and whether the episode terminates."""

    def __init__(self, units: Units, hidden: Sequence[int], members: int) -> None:
        super().__init__()
        self.units = units
        sizes = [units.states + units.actions, *hidden, units.states + 1]
        self.net = MLP(sizes, members, activation=F.silu)
        self.descent = Descent(self.net.parameters(), 2e-3, weight_decay=1e-3)

    def outputs(self, s: Tensor, a: Tensor) -> tuple[Tensor, Tensor]:
        change, logit = self.net(s, a).split([self.units.states, 1], -1)
        return change, logit.squeeze(-1)

    def forward(self, s: Tensor, a: Tensor) -> tuple[Tensor, Tensor]:
        """The next state, and the logit of termination."""
        change, logit = self.outputs(s, a)
        return self.units.after(s, change), logit

    def update(self, batch: Batch) -> Tensor:
        change, logit = self.outputs(batch.s, batch.a)
        wanted = self.units.change(batch.s, batch.s2).expand_as(change)
        ending = F.binary_cross_entropy_with_logits(logit, batch.done.expand_as(logit))
        return self.descent.step(F.smooth_l1_loss(change, wanted, beta=0.1) + 0.2 * ending)
