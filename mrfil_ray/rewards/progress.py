"""Whether a step gets on with a directed task. The ensemble alone would pay for parking."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mrfil_ray.data.batch import Batch
from mrfil_ray.data.episodes import Episodes
from mrfil_ray.nets.mixing import Demos
from mrfil_ray.nets.mlp import MLP
from mrfil_ray.nets.normaliser import Normaliser
from mrfil_ray.nets.optim import default_updates, fit_once

STEPS_AHEAD = 4
STILL = 0.02
"""The mean square of a standardised move below which the demonstrator counts as holding still."""


class Progress(nn.Module):
    """A field of where the demonstrator goes next from each state."""

    def __init__(self, normaliser: Normaliser) -> None:
        super().__init__()
        self.normaliser, size = normaliser, normaliser.obs_size
        self.field = MLP([size, 64, 64, size], activation=F.silu).requires_grad_(False)

    def move(self, batch: Batch) -> Tensor:
        return (batch.next_obs - batch.obs) / self.normaliser.change_spread

    def forward(self, batch: Batch) -> Tensor:
        """Near 1 for the demonstrator's move or more of it, and near 0 for none, or a step back."""
        wanted = self.field(batch.obs.detach()).float()
        along, whole = (self.move(batch) * wanted).mean(1), wanted.square().mean(1)
        return torch.sigmoid(4 * (along + STILL) / (whole + STILL) - 1.5)

    def fit(self, episodes: Episodes) -> None:
        stride = self.normaliser.settings.chunk or 1
        moves = max(STEPS_AHEAD // stride, 1)
        later = episodes.later((moves - 1) * stride)
        ahead = replace(episodes, next_observations=episodes.next_observations[later])
        demos = Demos(ahead, self.normaliser)

        def loss(batch: Batch) -> Tensor:
            return F.smooth_l1_loss(self.field(demos.blurred(batch.obs)), self.move(batch) / moves)

        fit_once(self.field, loss, lambda: demos.sample(128), default_updates(len(demos)) // 2)
