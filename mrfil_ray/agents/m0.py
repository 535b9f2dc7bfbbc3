"""MRFIL's dynamics model m0, made to have good slopes after few steps."""

import copy
from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mrfil_ray.agents.descent import Progress, blend, fit
from mrfil_ray.agents.networks import MLP
from mrfil_ray.agents.replay import Batch
from mrfil_ray.agents.soap import Soap
from mrfil_ray.agents.units import Units

RATE, WEIGHT_DECAY = 6e-3, 0.1
AVERAGING = 0.025
ACTION_GAIN = 2.0
"""Actions are scaled up against states, since their effect is what the actor needs."""
NOISE = 1.2
"""Imagined noise, in units of the predicted error."""


class Predictor(nn.Module):
    """A perceptron beside a linear map, which carries on sensibly where there are no data."""

    def __init__(self, units: Units, hidden: Sequence[int]) -> None:
        super().__init__()
        self.states = units.states
        inputs, outputs = units.states + units.actions, 2 * units.states + 1
        self.net = MLP([inputs, *hidden, outputs], activation=F.silu)
        self.linear = MLP([inputs, outputs])
        nn.init.zeros_(self.linear.weights[0])

    def forward(self, s: Tensor, scaled_action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The standardised change, the logit of termination, and the change's raw error."""
        x = torch.cat([s, scaled_action], 1)
        change, logit, error = (self.net(x) + self.linear(x)).split(
            [self.states, 1, self.states], 1
        )
        return change, logit.squeeze(1), error


class M0(nn.Module):
    """One predictor is trained at a high rate. An average of its weights is the one used."""

    def __init__(self, units: Units, hidden: Sequence[int]) -> None:
        super().__init__()
        self.units, self.fitted = units, Predictor(units, hidden)
        self.average = copy.deepcopy(self.fitted).requires_grad_(False)
        self.averaged = list[Tensor](self.average.parameters())
        self.descent = Soap(self.fitted.parameters(), RATE, WEIGHT_DECAY)

    def scaled(self, a: Tensor) -> Tensor:
        return a * (ACTION_GAIN / self.units.action_spread)

    def change(self, s: Tensor, a: Tensor) -> Tensor:
        return self.average(s, self.scaled(a))[0]

    def forward(self, s: Tensor, a: Tensor) -> tuple[Tensor, Tensor]:
        """The likeliest next state, and the logit of termination."""
        change, logit, _ = self.average(s, self.scaled(a))
        return self.units.after(s, change), logit

    def sample(self, s: Tensor, a: Tensor) -> tuple[Tensor, Tensor]:
        """With noise where the model errs, so that the actor cannot count on it there."""
        change, logit, error = self.average(s, self.scaled(a))
        change = torch.addcmul(change, torch.randn_like(s), width(error.detach()), value=NOISE)
        return self.units.after(s, change), logit

    def loss(self, batch: Batch) -> Tensor:
        """A Laplace likelihood, reweighted so that hard rows are not given up (as in beta-NLL)."""
        change, logit, error = self.fitted(batch.s, self.scaled(batch.a))
        wanted, scale = self.units.change(batch.s, batch.s2), width(error)
        miss = F.smooth_l1_loss(change, wanted, beta=0.05, reduction="none")
        likelihood = ((miss / scale + scale.log()) * (10 * scale.detach()) ** 0.3).mean()
        return 0.1 * likelihood + 0.2 * F.binary_cross_entropy_with_logits(logit, batch.done)

    def pretrain(self, draw: Callable[[], Batch], updates: int, progress: Progress) -> Tensor:
        descent = Soap(self.fitted.parameters(), RATE, WEIGHT_DECAY)
        loss = fit(descent, lambda: self.loss(draw()), updates, progress)
        self.average.load_state_dict(self.fitted.state_dict())
        return loss

    def update(self, batch: Batch) -> Tensor:
        loss = self.descent.step(self.loss(batch))
        blend(self.averaged, self.descent.trained, AVERAGING)
        return loss


def width(error: Tensor) -> Tensor:
    return F.softplus(error) + 0.01
