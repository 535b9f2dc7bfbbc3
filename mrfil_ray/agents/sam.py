"""SAM: the shared off-policy learner on the adversarial reward."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from mrfil_ray.agents.descent import Metrics
from mrfil_ray.agents.discriminator import Discriminator
from mrfil_ray.agents.networks import Actor
from mrfil_ray.agents.replay import Batch, Steps
from mrfil_ray.agents.supervised import SupervisedSAC
from mrfil_ray.agents.units import Units

if TYPE_CHECKING:
    from mrfil_ray.agents.methods import SAMSettings


class SAM(SupervisedSAC):
    settings: SAMSettings

    def __init__(self, settings: SAMSettings, units: Units, actor: Actor, demos: Steps) -> None:
        super().__init__(settings, units, actor, demos)
        self.discriminator = Discriminator(settings, units, demos)

    def learn(self, count: int) -> Metrics:
        self.discriminator.keep_up(self.real, count, self.tally)
        return super().learn(count)

    def batches(self, count: int) -> Tensor:
        """Demonstrated rows, one-step rows and n-step rows, rewarded by today's discriminator."""
        settings = self.settings
        shown = 0 if settings.observations_only else int(settings.demo_share * settings.batch_size)
        long = (settings.batch_size - shown) // 2
        parts = [self.n_step(count * (settings.batch_size - shown - long), 1)]
        parts.append(self.n_step(count * long, settings.n_step))
        if shown:
            demos = self.units.draw(self.discriminator.demos, count * shown)
            parts.append(demos._replace(r=self.discriminator(demos)))
        self.tally.add(reward=parts[0].r.mean())
        return torch.cat([part.rows().unflatten(0, (count, -1)) for part in parts], 1)

    def n_step(self, count: int, steps: int) -> Batch:
        """Runs of up to `steps` rows as one, with the extra discount folded into `done`."""
        ring, gamma = self.real, self.settings.gamma
        at = torch.randint(len(ring), (count,), device=ring.rows.device)
        s, a, _, s2, done = first = ring.at(at)
        total, going = self.discriminator(first), done == 0
        for k in range(1, steps):
            then = ring.at(at + k)
            going = going & ring.goes_on(at + k - 1) & (at + k < len(ring))
            total = total + going * gamma**k * self.discriminator(then)
            s2 = torch.where(going[:, None], then.s2, s2)
            done = torch.where(going, 1 - gamma**k * (1 - then.done), done)
            going = going & (then.done == 0)
        return Batch(s, a, total, s2, done)
