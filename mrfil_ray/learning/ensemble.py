"""The reward: how closely an ensemble of dynamics models agrees (Equations 2 and 3)."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

from mrfil_ray.learning.cloning import fit_length
from mrfil_ray.learning.descent import Descent, fit
from mrfil_ray.learning.networks import MLP
from mrfil_ray.learning.replay import Steps
from mrfil_ray.learning.units import Units

if TYPE_CHECKING:
    from mrfil_ray.settings import MRFILSettings

BLOCKS = 40
QUANTILES = 1001


class EnsembleReward(nn.Module):
    """Fitted once on demonstrations, then frozen."""

    held_out: Tensor
    """Evenly spaced quantiles of the variance on held-out demonstrations."""
    threshold: Tensor

    def __init__(self, settings: MRFILSettings, units: Units) -> None:
        super().__init__()
        self.settings, self.units = settings, units
        sizes = [units.states + units.actions, *settings.ensemble_hidden, units.states]
        self.models = MLP(sizes, members=settings.ensemble_size).requires_grad_(False)
        self.register_buffer("held_out", torch.zeros(QUANTILES))
        self.register_buffer("threshold", torch.tensor(1.0))

    def predictions(self, s: Tensor, a: Tensor) -> Tensor:
        return self.models(s, a / self.units.action_spread).float()

    def variance(self, s: Tensor, a: Tensor) -> Tensor:
        """Equation 2, averaged over the standardised dimensions."""
        predicted = self.predictions(s, a)
        deviations = (predicted - predicted.mean(0)).square().sum(0)
        return deviations.mean(1) / (len(predicted) - 1)

    def forward(self, s: Tensor, a: Tensor) -> Tensor:
        return self.of_variance(self.variance(s, a))

    def of_variance(self, variance: Tensor) -> Tensor:
        """Equation 3 as its text means it, or its graded form."""
        ratio = variance / self.threshold
        if self.settings.reward == "binary":
            return (ratio <= 1).float()
        return 1 / (1 + (ratio + 1e-8) ** 0.7)

    def fit(self, demos: Steps) -> None:
        held = held_out_blocks(self.settings.held_out_share)

        def draw(blocks: np.ndarray, count: int) -> Steps:
            places = blocks[torch.randint(len(blocks), (count,), device="cpu").numpy()]
            within = torch.rand(count, dtype=torch.float64, device="cpu").numpy()
            return demos.take(((places + within) * demos.count / BLOCKS).astype(int))

        def loss() -> Tensor:
            s, a, _, s2, _ = self.units.batch(draw(np.flatnonzero(~held), 64))
            return (self.predictions(s, a) - self.units.change(s, s2)).square().mean()

        self.models.requires_grad_(True)
        updates = fit_length(self.settings.ensemble_updates, demos)
        fit(Descent(self.models.parameters(), 2e-3), loss, updates)
        self.models.requires_grad_(False)
        variance = self.variance(*self.units.batch(draw(np.flatnonzero(held), 8000))[:2])
        self.held_out.copy_(variance.quantile(torch.linspace(0, 1, QUANTILES).to(variance)))

    def set_threshold(self) -> None:
        """Th. It is apart from `fit`, so that one ensemble serves every threshold."""
        quantile = self.held_out.quantile(self.settings.threshold_quantile)
        self.threshold.fill_(self.settings.threshold or max(float(quantile), 1e-12))


def held_out_blocks(share: float) -> np.ndarray:
    """Which blocks of consecutive rows are held out: neighbouring rows are near copies."""
    order = torch.randperm(BLOCKS, device="cpu").numpy()
    return order < min(max(round(share * BLOCKS), 1), BLOCKS - 1)
