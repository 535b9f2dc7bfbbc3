"""Standard SAC on the environment's reward, to train an expert."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from mrfil_ray.agents.descent import Metrics
from mrfil_ray.agents.networks import Actor
from mrfil_ray.agents.replay import Steps
from mrfil_ray.agents.sac import SoftActorCritic
from mrfil_ray.agents.units import Units
from mrfil_ray.errors import RunError

if TYPE_CHECKING:
    from mrfil_ray.agents.methods import SACSettings


class Expert(SoftActorCritic):
    """`signal` is the environment's reward. The warm-up's steps wait until they set the units."""

    def __init__(self, settings: SACSettings, units: Units, actor: Actor, demos: Steps) -> None:
        super().__init__(settings, units, actor, demos)
        self.warmup = settings.warmup_steps
        self.waiting: list[tuple[np.ndarray, ...]] = []

    def remember(self, steps: Steps, signal: np.ndarray | None) -> None:
        assert signal is not None
        if not np.isfinite(signal).all():
            raise RunError("The environment gave a NaN or infinite reward, which sac learns from.")
        if not self.units.fitted:
            self.waiting.append((*steps, signal))
            *columns, signal = (np.concatenate(c) for c in zip(*self.waiting, strict=True))
            steps = Steps(*columns)
            if steps.count < self.warmup:
                return
            self.units.tame(steps)
            self.waiting = []
        super().remember(steps, signal)

    def learn_all(self, count: int) -> Metrics:
        count = min(count, int(self.real.added) - self.warmup)
        return super().learn_all(count) if count > 0 else {}
