"""Algorithm 2, MRFIL: supervised SAC on the frozen ensemble's reward."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from mrfil_ray.agents import imagination, mbsr
from mrfil_ray.agents.agent import Phase
from mrfil_ray.agents.cloning import fit_length
from mrfil_ray.agents.descent import Metrics, Progress
from mrfil_ray.agents.discriminator import Discriminator
from mrfil_ray.agents.ensemble import EnsembleReward
from mrfil_ray.agents.landmarks import Landmarks
from mrfil_ray.agents.m0 import M0
from mrfil_ray.agents.networks import Actor
from mrfil_ray.agents.replay import Batch, Ring, Steps
from mrfil_ray.agents.smoothing import Smoother
from mrfil_ray.agents.starts import first_steps
from mrfil_ray.agents.supervised import Lesson, SupervisedSAC
from mrfil_ray.agents.units import Units

if TYPE_CHECKING:
    from mrfil_ray.agents.methods import MRFILSettings

MODEL_BATCH, MODEL_BATCH_SHOWN = 256, 77
LEAST_EFFORT, MOST_LATE_EFFORT = 0.1, 0.5
RECENT = 1000
"""The real steps that the learner's standing is measured on."""


class MRFIL(SupervisedSAC):
    """`reward` is a frozen copy of the reward model, to be loaded before the MBSR phase.

    Under sensor noise, only the actor sees observations. All else works on smoothed states, and
    `smooth` holds the demonstrations as such.
    """

    settings: MRFILSettings
    firsts: Tensor

    def __init__(self, settings: MRFILSettings, units: Units, actor: Actor, demos: Steps) -> None:
        super().__init__(settings, units, actor, demos)
        self.ends_in_success = settings.termination == "success"
        self.reward = EnsembleReward(settings, units)
        self.m0 = M0(units, settings.model_hidden)
        kept = 2000 if settings.model_horizon else 30_000
        self.imagined = Ring(kept, units.states, units.actions, saved=True)
        self.smoother = Smoother(settings.sensor_noise, demos)
        self.smooth = smooth = self.smoother.demos
        self.noise = units.tensor(np.array(settings.sensor_noise or 0)) * units.gain
        self.landmarks, self.standing = Landmarks(units, smooth), 1.0
        self.thinned = demos.take(slice(10_000)).chained().mean() < 0.5
        self.adversary = settings.adversary and Discriminator(settings.adversary, units, smooth)

    def phases(self) -> dict[str, Phase]:
        return super().phases() | {
            "dynamics": self.pretrain_m0,
            "mbsr": lambda progress: mbsr.pretrain(self, progress),
        }

    def pretrain_m0(self, progress: Progress) -> Metrics:
        updates = self.settings.model_updates or 2 * fit_length(None, self.demos) // 5
        loss = self.m0.pretrain(lambda: self.units.draw(self.smooth, 128), updates, progress)
        self.tally.add(model_loss=loss)
        return self.tally.take()

    def remember(self, steps: Steps, signal: np.ndarray | None) -> None:
        super().remember(self.smoother.rounds(steps, self.settings.round_steps), signal)
        if self.thinned:
            self.firsts = first_steps(self.real)

    def observed(self, s: Tensor) -> Tensor:
        """What the sensors would make of these states."""
        return s.addcmul(self.noise, torch.randn_like(s)) if self.settings.sensor_noise else s

    def effort(self) -> float:
        """The share of the set updates to make: all at first, and later by how much is amiss."""
        full = self.settings.full_effort_steps
        needed = min(max(1 - self.standing, LEAST_EFFORT), MOST_LATE_EFFORT)
        return min(max((full / int(self.real.added)) ** 2, needed), 1) if full else 1

    def updates_per_step(self) -> float:
        """Few in the very first steps, when the actor would learn m0's mistakes."""
        full = self.settings.full_effort_steps
        start = min(6 * int(self.real.added) / full, 1) if full else 1
        return self.settings.updates_per_step * self.effort() * start

    def learn(self, count: int) -> Metrics:
        """Refit m0, unless as in the paper, and then make SAC's updates."""
        settings = self.settings
        self.standing = self.reward.standing(*self.real.newest(min(len(self.real), RECENT))[:2])
        if self.adversary:
            self.adversary.keep_up(self.real, count, self.tally)
        if settings.online_model:
            updates = math.ceil(count * settings.model_updates_per_step * self.effort())
            shown = self.units.draw(self.smooth, updates * MODEL_BATCH_SHOWN).rows()
            real = self.real.sample_rows(updates, MODEL_BATCH - MODEL_BATCH_SHOWN)
            for rows in torch.cat([real, shown.unflatten(0, (updates, -1))], 1):
                self.tally.add(model_loss=self.m0.update(Batch.of(rows, self.units.states)))
            if not settings.model_horizon:
                self.imagine(8 * count, 5)
                self.imagine(4 * count, 1, settings.exploration_noise)
        self.actor_descent.rate = settings.actor_lr * math.sqrt(self.effort())
        return super().learn(count) | {"standing": self.standing}

    def lessons(self, s: Tensor) -> Iterator[Lesson]:
        """Past the expert's own reward, more of it only exploits the ensemble, so BC holds on."""
        yield from super().lessons(s)
        if self.settings.bc_hold:
            shown = self.observed(self.landmarks.draw(64))
            yield shown, self.cloned.mode(shown), self.settings.bc_hold * self.standing**3

    def batches(self, count: int) -> Tensor:
        """Real rows or, where branches are stored, a quarter real and an eighth demonstrated."""
        size = self.settings.batch_size
        if self.settings.model_horizon:
            return imagination.real_returns(self, count * size).unflatten(0, (count, size))
        if not self.settings.online_model:
            return self.real_rows(count, size)
        real, shown = size // 4, size // 8
        demos = self.rewarded(self.units.draw(self.smooth, count * shown)).rows()
        parts = [
            self.real_rows(count, real),
            self.imagined.sample_rows(count, size - real - shown),
            demos.view(count, shown, -1),
        ]
        return torch.cat(parts, 1)

    def real_rows(self, count: int, size: int) -> Tensor:
        return self.repriced(self.real.sample(count * size)).rows().view(count, size, -1)

    def imagined_batch(self) -> Batch:
        """As `update` takes it."""
        batch = self.imagined.sample(self.settings.batch_size)
        if not self.settings.model_horizon:
            return batch
        return batch._replace(r=self.one_step_return(batch, self.next_value(batch.s2)))

    def imagine(self, count: int, length: int, noise: float = 0.0) -> None:
        """Add branches, half of them from visited states once there are any."""
        s = self.units.draw(self.smooth, count).s
        if len(self.real):
            s[: count // 2] = self.real.sample(count // 2).s
        self.imagined.add(self.rewarded(mbsr.branches(self.actor, self.m0, s, length, noise)))

    def pay(self, batch: Batch) -> Tensor:
        return self.adversary.reward(batch) if self.adversary else self.reward(batch.s, batch.a)

    @torch.no_grad()
    def rewarded(self, batch: Batch) -> Batch:
        return batch._replace(r=self.pay(batch))

    def repriced(self, real: Batch) -> Batch:
        """Real rows keep the frozen reward that they came with. An adversary's changes."""
        return self.rewarded(real) if self.adversary else real

    def with_finish(self, r: Tensor, done: Tensor) -> Tensor:
        """`r`, plus the worth of the absorbing state where termination is success.

        Rewards are positive, so without it the learner would hover rather than finish. It
        pays several times the last reward for ever, which leaves a crash worth little.
        """
        if not self.ends_in_success:
            return r
        gamma = self.settings.gamma
        return r + done * gamma / (1 - gamma) * (4 * r).clamp(max=1)

    def one_step_return(self, batch: Batch, next_value: Tensor) -> Tensor:
        batch = batch._replace(r=self.with_finish(batch.r, batch.done))
        return super().one_step_return(batch, next_value)

    def update(self, batch: Batch, train_actor: bool = True) -> None:
        if self.settings.model_horizon:
            imagination.update(self, batch, train_actor)
        else:
            super().update(batch, train_actor)
