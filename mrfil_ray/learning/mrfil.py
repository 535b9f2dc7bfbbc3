"""Algorithm 2, MRFIL: supervised SAC on the frozen ensemble's reward."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from mrfil_ray.learning import mbsr
from mrfil_ray.learning.agent import Phase
from mrfil_ray.learning.cloning import fit_length
from mrfil_ray.learning.descent import Metrics, Progress
from mrfil_ray.learning.dynamics import Dynamics
from mrfil_ray.learning.ensemble import EnsembleReward
from mrfil_ray.learning.lookahead import value_through_model
from mrfil_ray.learning.networks import Actor
from mrfil_ray.learning.replay import Batch, Ring, Steps
from mrfil_ray.learning.supervised import SupervisedSAC
from mrfil_ray.learning.units import Units

if TYPE_CHECKING:
    from mrfil_ray.settings import MRFILSettings


class MRFIL(SupervisedSAC):
    """`reward` is a frozen copy of the reward model, to be loaded before the MBSR phase."""

    def __init__(self, settings: MRFILSettings, units: Units, actor: Actor, demos: Steps) -> None:
        super().__init__(settings, units, actor, demos)
        self.settings, self.ends_in_success = settings, settings.termination == "success"
        self.reward = EnsembleReward(settings, units)
        self.m0 = Dynamics(units, settings.model_hidden)
        self.imagined = Ring(30_000, units.states, units.actions, saved=True)

    def phases(self) -> dict[str, Phase]:
        return super().phases() | {
            "dynamics": self.pretrain_m0,
            "mbsr": lambda progress: mbsr.pretrain(self, progress),
        }

    def pretrain_m0(self, progress: Progress) -> Metrics:
        updates = fit_length(self.settings.model_updates, self.demos)
        for i in range(updates):
            loss = self.m0.update(self.units.draw(self.demos, 128))
            if i % 50 == 0:
                progress(i / updates)
        self.tally.add(model_loss=loss)
        return self.tally.take()

    def learn(self, count: int) -> Metrics:
        """Refit m0 and branch again, unless as in the paper, then make SAC's updates."""
        if self.settings.online_model:
            updates = math.ceil(count * self.settings.model_updates_per_step)
            demos = self.units.draw(self.demos, updates * 16).rows().view(updates, 16, -1)
            for rows in torch.cat([self.real.sample_rows(updates, 112), demos], 1):
                self.tally.add(model_loss=self.m0.update(Batch.of(rows, self.units.states)))
            self.imagine(8 * count, 5)
            self.imagine(4 * count, 1, self.settings.exploration_noise)
        return super().learn(count)

    def batches(self, count: int) -> Tensor:
        """A quarter real, an eighth demonstrated and the rest imagined."""
        size = self.settings.batch_size
        if not self.settings.online_model:
            return self.real.sample_rows(count, size)
        real, shown = size // 4, size // 8
        demos = self.rewarded(self.units.draw(self.demos, count * shown)).rows()
        parts = [
            self.real.sample_rows(count, real),
            self.imagined.sample_rows(count, size - real - shown),
            demos.view(count, shown, -1),
        ]
        return torch.cat(parts, 1)

    def imagine(self, count: int, length: int, noise: float = 0.0) -> None:
        """Add branches, half of them from visited states once there are any."""
        s = self.units.draw(self.demos, count).s
        if len(self.real):
            s[: count // 2] = self.real.sample(count // 2).s
        self.imagined.add(self.rewarded(mbsr.branches(self.actor, self.m0, s, length, noise)))

    @torch.no_grad()
    def rewarded(self, batch: Batch) -> Batch:
        return batch._replace(r=self.reward(batch.s, batch.a))

    def with_finish(self, r: Tensor, done: Tensor) -> Tensor:
        """`r`, plus the worth of the absorbing state where termination is success.

        Rewards are positive, so without it the learner would hover rather than finish. It
        pays several times the last reward for ever, which leaves a crash worth little.
        """
        if not self.ends_in_success:
            return r
        gamma = self.settings.gamma
        return r + done * gamma / (1 - gamma) * (4 * r).clamp(max=1)

    def critic_loss(self, batch: Batch) -> Tensor:
        return super().critic_loss(batch._replace(r=self.with_finish(batch.r, batch.done)))

    def update_actor(self, s: Tensor) -> None:
        if self.settings.model_horizon:
            # Half a batch: its real rows, its demonstrated ones, and an eighth imagined.
            s = torch.cat([s[: 3 * len(s) // 8], s[-(len(s) // 8) :]])
        super().update_actor(s)

    def value(self, s: Tensor, a: Tensor) -> Tensor:
        if not self.settings.model_horizon:
            return super().value(s, a)

        def reward(steps: Batch) -> Tensor:
            return self.with_finish(self.reward(steps.s, steps.a), steps.done)

        return value_through_model(self, self.m0, reward, s, a, self.settings.model_horizon)
