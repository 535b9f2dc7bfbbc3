"""MobILE: match the expert's states inside learned dynamics, with a bonus for their doubt."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from mrfil_ray.agents.descent import Metrics
from mrfil_ray.agents.dynamics import Dynamics
from mrfil_ray.agents.kernel import bandwidth
from mrfil_ray.agents.mbsr import branches
from mrfil_ray.agents.networks import Actor
from mrfil_ray.agents.replay import Batch, Ring, Steps
from mrfil_ray.agents.sac import SoftActorCritic
from mrfil_ray.agents.units import Units

if TYPE_CHECKING:
    from mrfil_ray.agents.methods import MobILESettings

SAMPLE = 2000
"""States of the expert, and of the learner, that the discriminator is fitted to in a round."""
RIDGE = 0.02


class MobILE(SoftActorCritic):
    settings: MobILESettings
    frequencies: Tensor
    shifts: Tensor
    expert_mean: Tensor

    def __init__(self, settings: MobILESettings, units: Units, actor: Actor, demos: Steps) -> None:
        super().__init__(settings, units, actor, demos)
        self.ends_in_success = settings.termination == "success"
        self.models = Dynamics(units, settings.model_hidden, settings.ensemble_size)
        self.imagined = Ring(50_000, units.states, units.actions, saved=True)
        shown = units.draw(demos, 8000).s2
        width = bandwidth(shown, settings.bandwidth_quantile)
        self.register_buffer("frequencies", torch.randn(units.states, settings.features) / width)
        self.register_buffer("shifts", 2 * math.pi * torch.rand(settings.features))
        self.register_buffer("expert_mean", self.features(shown).mean(0))

    def features(self, s: Tensor) -> Tensor:
        scale = math.sqrt(2 / len(self.shifts))
        return torch.addmm(self.shifts, s, self.frequencies).cos() * scale

    @torch.no_grad()
    def disagreement(self, s: Tensor, a: Tensor) -> Tensor:
        """The largest distance between any two models' predictions."""
        changes = self.models.outputs(s, a)[0]
        return torch.stack([(changes - one).norm(dim=2).amax(0) for one in changes[1:]]).amax(0)

    def step_model(self, s: Tensor, a: Tensor) -> tuple[Tensor, Tensor]:
        """Each row follows a model picked at random, and ends if any model says so."""
        s2, ending = self.models(s, a)
        rows = torch.arange(len(s), device=s.device)
        picked = torch.randint_like(rows, len(s2))
        return s2[picked, rows], ending.amax(0)

    def learn(self, count: int) -> Metrics:
        settings = self.settings
        updates = math.ceil(count * settings.model_updates_per_step)
        pool = self.real.sample(20_000)
        # Terminations are rare, and a model that misses them lets the policy fall for free.
        picked = torch.multinomial(1 + 9 * pool.done, updates * 256, replacement=True)
        for batch in pool.rows()[picked].split(256):
            self.tally.add(model_loss=self.models.update(Batch.of(batch, self.units.states)))

        s = self.real.sample(max(5, 20 * count // settings.branch_length)).s
        s[::5] = self.units.draw(self.demos, len(s[::5])).s
        rows = branches(self.actor, self.step_model, s, settings.branch_length)
        # The bonus is kept with each row. The discriminator's part is added when it is drawn.
        most = self.disagreement(*self.real.sample(1000)[:2]).max()
        bonus = (self.disagreement(rows.s, rows.a) / most).clamp(max=1)
        self.imagined.add(rows._replace(r=bonus))

        newest = self.real.newest(min(settings.memory_steps, len(self.real))).s2
        ipm = self.fit_witness(newest[:: math.ceil(len(newest) / SAMPLE)])
        self.tally.add(bonus=bonus.mean(), ipm=ipm)
        return super().learn(count)

    def fit_witness(self, visited: Tensor) -> Tensor:
        """The function of bounded second moment that best tells the two apart, and the IPM.

        It is the least-squares fit of 1 on the expert's states and 0 on the learner's, so it is
        as sharp where the two nearly meet as elsewhere, and pays nothing where neither has been.
        """
        shown, seen = self.features(self.units.draw(self.demos, SAMPLE).s2), self.features(visited)
        moment = shown.T @ shown / len(shown) + seen.T @ seen / len(seen)
        moment.diagonal().add_(RIDGE / len(moment))
        self.witness = torch.linalg.solve(moment, shown.mean(0))
        return (self.expert_mean - seen.mean(0)) @ self.witness

    def batches(self, count: int) -> Tensor:
        settings = self.settings
        real = int(settings.real_share * settings.batch_size)
        parts = [self.real.sample_rows(count, real)]
        parts.append(self.imagined.sample_rows(count, settings.batch_size - real))
        rows = Batch.of(torch.cat(parts, 1).flatten(0, 1), self.units.states)
        return rows._replace(r=self.reward(rows)).rows().unflatten(0, (count, -1))

    def reward(self, rows: Batch) -> Tensor:
        """Minus MobILE's cost, shifted to be positive. `rows.r` holds the bonus."""
        settings = self.settings
        closeness = (0.1 + self.features(rows.s2) @ self.witness).clamp(0, 1.5)
        reward = (1 - settings.bonus) * closeness + settings.bonus * rows.r
        if self.ends_in_success:
            return reward * (1 + rows.done * settings.gamma / (1 - settings.gamma))
        return reward
