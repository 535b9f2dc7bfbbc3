"""MRFIL's reward: how closely an ensemble of dynamics models agrees (Equations 2 and 3)."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from mrfil_ray.data.batch import Batch, split
from mrfil_ray.data.episodes import Episodes
from mrfil_ray.nets.mlp import MLP
from mrfil_ray.nets.normaliser import Normaliser
from mrfil_ray.nets.optim import default_updates, fit_once
from mrfil_ray.rewards.progress import Progress
from mrfil_ray.rewards.reward import Reward
from mrfil_ray.rewards.settings import EnsembleSettings

BLOCKS = 40
"""The demonstrations are split in blocks of consecutive rows, as neighbours are near copies."""
QUANTILES = 1001
SAMPLE = 3000
"""Demonstrated rows that stand for all of them when distances and variances are measured."""
MOST_VALUES = 2**23
"""That a member predicts at once, which bounds the memory that wide observations take."""


class EnsembleReward(Reward):
    """Fitted once on demonstrations, then frozen."""

    settings: EnsembleSettings
    held_out: Tensor
    """Evenly spaced quantiles of the variance on held-out demonstrations."""
    threshold: Tensor

    def __init__(self, settings: EnsembleSettings, normaliser: Normaliser, demos: Episodes) -> None:
        super().__init__(settings, normaliser, demos)
        obs_size = normaliser.obs_size
        sizes = [obs_size + normaliser.action_size, *settings.ensemble_hidden, obs_size]
        self.models = MLP(sizes, members=settings.ensemble_size).requires_grad_(False)
        self.progress = Progress(normaliser) if settings.directed and settings.progress else None
        self.register_buffer("held_out", torch.zeros(QUANTILES))
        self.register_buffer("threshold", torch.tensor(1.0))

    def predictions(self, obs: Tensor, action: Tensor) -> Tensor:
        return self.models(obs, action / self.normaliser.action_spread).float()

    def variance(self, batch: Batch) -> Tensor:
        """Equation 2, averaged over the standardised dimensions."""
        predicted = self.predictions(batch.obs, batch.action)
        deviations = (predicted - predicted.mean(0)).square().sum(0)
        return deviations.mean(1) / (len(predicted) - 1)

    def of_variance(self, variance: Tensor) -> Tensor:
        """Equation 3 as its text means it, or its graded form."""
        ratio = variance / self.threshold
        return (ratio <= 1).float() if self.settings.reward == "binary" else self.graded(ratio)

    def graded(self, ratio: Tensor) -> Tensor:
        return 1 / (1 + (ratio + 1e-8) ** self.settings.reward_exponent)

    def forward(self, batch: Batch) -> Tensor:
        reward = self.of_variance(self.variance(batch))
        return reward * self.progress(batch) if self.progress else reward

    def relabel(self, batch: Batch) -> Batch:
        """The ensemble is frozen, so rows that it has scored before keep their reward."""
        return super().relabel(batch) if batch.reward is None else batch

    @torch.no_grad()
    def standing(self, batch: Batch) -> float:
        """The graded reward of these steps as a share of the expert's, up to 1, whatever Th is."""
        usual = self.held_out.median().clamp(min=1e-12)
        own, expert = (self.graded(v / usual).mean() for v in (self.variance(batch), self.held_out))
        return min(float(own / expert), 1)

    def fit(self) -> None:
        settings, held = self.settings, held_out_blocks(self.settings.held_out_share)
        known, unseen = self.sample_blocks(~held, SAMPLE), self.sample_blocks(held, 8000)
        discord = self.discord_loss(known.obs, unseen.obs[:SAMPLE])

        def loss(batch: Batch) -> Tensor:
            weight = settings.ensemble_discord
            predicted = self.predictions(self.demos.blurred(batch.obs), batch.action)
            error = (predicted - self.normaliser.change(batch)).square().mean()
            return error + weight * discord(batch) if weight else error

        updates = settings.ensemble_updates or default_updates(len(self.demos))
        draw = partial(self.sample_blocks, ~held, 64)
        fit_once(self.models, loss, draw, updates, settings.ensemble_lr, weight_decay=0)
        if settings.balanced_variance:
            self.balance(self.demos.sample(SAMPLE))
        rows = max(MOST_VALUES // self.normaliser.obs_size, 1)
        variance = torch.cat([self.variance(part) for part in split(unseen, rows)])
        self.held_out.copy_(variance.quantile(torch.linspace(0, 1, QUANTILES).to(variance)))
        self.set_threshold()
        if self.progress:
            self.progress.fit(self.demos.episodes)

    def set_threshold(self) -> None:
        """Th. It needs no new fit, so that one ensemble serves every threshold."""
        quantile = self.held_out.quantile(self.settings.threshold_quantile)
        self.threshold.fill_(self.settings.threshold or max(float(quantile), 1e-12))

    def sample_blocks(self, blocks: np.ndarray, count: int) -> Batch:
        numbers = torch.from_numpy(np.flatnonzero(blocks))
        block = numbers[torch.randint(len(numbers), (count,), device="cpu")]
        within = torch.rand(count, dtype=torch.float64, device="cpu")
        return self.demos.drawn(((block + within) * len(self.demos) / BLOCKS).long())

    def discord_loss(self, known: Tensor, unseen: Tensor) -> Callable[[Batch], Tensor]:
        """A loss that parts the members halfway between demonstrated rows, where none lie.

        Left alone, they agree there, and the reward would pay for a shrunken, slower gait.
        """
        usual_gap = torch.cdist(unseen, known).amin(1).median() + 1e-6
        offsets = torch.randn(self.settings.ensemble_size, 1, known.shape[1]).to(known)
        offsets -= offsets.mean(0)

        def loss(batch: Batch) -> Tensor:
            share = torch.rand_like(batch.obs[: len(batch.obs) // 2, :1]) / 2 + 0.25
            halves = batch.obs.chunk(2), batch.action.chunk(2)
            obs, action = (torch.lerp(one, other, share) for one, other in halves)
            empty = (torch.cdist(obs, known).amin(1, keepdim=True) / usual_gap - 1.5).clamp(0, 1)
            predicted = self.predictions(obs, action)
            return ((predicted - predicted.mean(0).detach() - offsets).square() * empty).mean()

        return loss

    def balance(self, batch: Batch) -> None:
        """Rescale the outputs so that each column adds alike to the variance on these rows.

        Otherwise the columns that nobody can predict, such as contact forces, decide the reward.
        """
        variances = self.predictions(batch.obs, batch.action).var(0).mean(0)
        weights = (self.normaliser.gain > 0) / (variances + 1e-6)
        weights *= variances.sum() / (weights @ variances + 1e-12)  # The mean stays as it was.
        for part in self.models.layers[-1]:
            part.mul_(weights.sqrt())


def held_out_blocks(share: float) -> np.ndarray:
    order = torch.randperm(BLOCKS, device="cpu").numpy()
    return order < min(max(round(share * BLOCKS), 1), BLOCKS - 1)
