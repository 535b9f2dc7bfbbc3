"""DAgger: refit on the expert's labels of every state visited so far."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from mrfil_ray.agents.agent import Phase
from mrfil_ray.agents.cloning import Cloning, cloning_descent, cloning_loss
from mrfil_ray.agents.descent import Metrics, fit
from mrfil_ray.agents.networks import Actor
from mrfil_ray.agents.replay import Batch, Ring, Steps
from mrfil_ray.agents.units import Units

if TYPE_CHECKING:
    from mrfil_ray.agents.methods import DAggerSettings


class DAgger(Cloning):
    """`signal` is the expert's action for each step's observation."""

    settings: DAggerSettings

    def __init__(self, settings: DAggerSettings, units: Units, actor: Actor, demos: Steps) -> None:
        super().__init__(settings, units, actor, demos)
        self.labelled = Ring(2**40, units.states, units.actions)

    def phases(self) -> dict[str, Phase]:
        return super().phases() if self.demos.count else {}

    def remember(self, steps: Steps, signal: np.ndarray | None) -> None:
        assert signal is not None
        steps = steps._replace(actions=signal)
        if not self.units.fitted:  # With no demonstrations, the expert drove the first round.
            self.units.fit(steps)
        self.labelled.add(self.units.batch(steps))

    def learn(self, count: int) -> Metrics:
        shown = 256 * self.demos.count // (self.demos.count + len(self.labelled))
        shown = min(shown, 128)

        def loss() -> Tensor:
            rows = self.labelled.sample_rows(256 - shown)
            if shown:
                rows = torch.cat([rows, self.units.draw(self.demos, shown).rows()])
            batch = Batch.of(rows, self.units.states)
            return cloning_loss(self.actor, batch, self.units, self.settings.initial_log_std)

        descent = cloning_descent(self.actor, self.demos.count + len(self.labelled))
        self.tally.add(bc_loss=fit(descent, loss, self.settings.refit_updates))
        return self.tally.take() | {"expert_labels": len(self.labelled)}
