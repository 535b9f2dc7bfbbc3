"""The reward: how closely an ensemble of dynamics models agrees (Equations 2 and 3)."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

from mrfil_ray.agents.cloning import fit_length
from mrfil_ray.agents.descent import Descent, fit
from mrfil_ray.agents.networks import MLP
from mrfil_ray.agents.replay import Batch, Steps
from mrfil_ray.agents.units import Units

if TYPE_CHECKING:
    from mrfil_ray.agents.methods import MRFILSettings

BLOCKS = 40
QUANTILES = 1001
LANDMARKS = 3000
"""Demonstrated states that stand for all of them when distances are measured."""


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
        if self.settings.reward == "constant":
            return torch.full_like(ratio, 0.5)
        return (ratio <= 1).float() if self.settings.reward == "binary" else graded(ratio)

    @torch.no_grad()
    def standing(self, s: Tensor, a: Tensor) -> float:
        """The graded reward of these steps as a share of the expert's, up to 1, whatever Th is."""
        usual = self.held_out.median().clamp(min=1e-12)
        own, experts = (graded(v / usual).mean() for v in (self.variance(s, a), self.held_out))
        return min(float(own / experts), 1)

    def fit(self, demos: Steps) -> None:
        held = held_out_blocks(self.settings.held_out_share)

        def draw(blocks: np.ndarray, count: int) -> Batch:
            (numbers,) = blocks.nonzero()
            places = numbers[torch.randint(len(numbers), (count,), device="cpu").numpy()]
            within = torch.rand(count, dtype=torch.float64, device="cpu").numpy()
            rows = ((places + within) * demos.count / BLOCKS).astype(int)
            return self.units.batch(demos.take(rows))

        known, unseen = draw(~held, LANDMARKS), draw(held, 8000)
        accord = self.accord_between(known.s, unseen.s[:LANDMARKS])

        def loss() -> Tensor:
            s, a, _, s2, _ = draw(~held, 64)
            error = (self.predictions(s, a) - self.units.change(s, s2)).square().mean()
            weight = self.settings.ensemble_discord
            return error + weight * accord(s, a) if weight else error

        self.models.requires_grad_(True)
        updates = fit_length(self.settings.ensemble_updates, demos)
        fit(Descent(self.models.parameters(), 2e-3), loss, updates)
        self.models.requires_grad_(False)
        if self.settings.balanced_variance:
            self.balance(*self.units.draw(demos, LANDMARKS)[:2])
        variance = self.variance(unseen.s, unseen.a)
        self.held_out.copy_(variance.quantile(torch.linspace(0, 1, QUANTILES).to(variance)))

    def accord_between(self, known: Tensor, unseen: Tensor) -> Callable[[Tensor, Tensor], Tensor]:
        """A loss that parts the members halfway between demonstrated rows, where none lie.

        Left alone, they agree there, and the reward would pay for a shrunken, slower gait.
        """
        usual = torch.cdist(unseen, known).amin(1).median() + 1e-6
        offsets = torch.randn(self.settings.ensemble_size, 1, self.units.states).to(known)
        offsets -= offsets.mean(0)

        def loss(s: Tensor, a: Tensor) -> Tensor:
            share = torch.rand_like(s[: len(s) // 2, :1]) / 2 + 0.25
            s, a = (torch.lerp(one, other, share) for one, other in (s.chunk(2), a.chunk(2)))
            empty = (torch.cdist(s, known).amin(1, keepdim=True) / usual - 1.5).clamp(0, 1)
            predicted = self.predictions(s, a)
            return ((predicted - predicted.mean(0).detach() - offsets).square() * empty).mean()

        return loss

    def balance(self, s: Tensor, a: Tensor) -> None:
        """Rescale the outputs so that each column adds alike to the variance on these rows.

        Otherwise the columns that nobody can predict, such as contact forces, decide the reward.
        """
        variances = self.predictions(s, a).var(0).mean(0)
        weights = (self.units.gain > 0) / (variances + 1e-6)
        weights *= variances.sum() / (weights @ variances + 1e-12)  # The mean stays as it was.
        for part in self.models.layers[-1]:
            part.mul_(weights.sqrt())

    def set_threshold(self) -> None:
        """Th. It is apart from `fit`, so that one ensemble serves every threshold."""
        quantile = self.held_out.quantile(self.settings.threshold_quantile)
        self.threshold.fill_(self.settings.threshold or max(float(quantile), 1e-12))


def graded(ratio: Tensor) -> Tensor:
    return 1 / (1 + (ratio + 1e-8) ** 0.7)


def held_out_blocks(share: float) -> np.ndarray:
    """Which blocks of consecutive rows are held out: neighbouring rows are near copies."""
    order = torch.randperm(BLOCKS, device="cpu").numpy()
    return order < min(max(round(share * BLOCKS), 1), BLOCKS - 1)
