"""SAC with the paper's supervised term (Equations 4 and 10), from a cloned start."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from mrfil_ray.learning.agent import Phase
from mrfil_ray.learning.cloning import clone
from mrfil_ray.learning.descent import Metrics, Progress
from mrfil_ray.learning.networks import Actor
from mrfil_ray.learning.replay import Steps
from mrfil_ray.learning.sac import SoftActorCritic
from mrfil_ray.learning.units import Units

if TYPE_CHECKING:
    from mrfil_ray.settings import SupervisedSettings


class SupervisedSAC(SoftActorCritic):
    def __init__(
        self, settings: SupervisedSettings, units: Units, actor: Actor, demos: Steps
    ) -> None:
        super().__init__(settings, units, actor, demos)
        self.supervision = settings
        self.cloned = copy.deepcopy(actor).requires_grad_(False)

    def phases(self) -> dict[str, Phase]:
        return {"cloning": self.start_from_clone} if self.supervision.bc_start else {}

    def start_from_clone(self, progress: Progress) -> Metrics:
        metrics = clone(self, self.supervision, progress)
        for twin in (self.cloned, self.policy):
            twin.load_state_dict(self.actor.state_dict())
        return metrics

    def supervised_term(self, s: Tensor) -> Tensor | float:
        """tau |pi_E - pi|^2: recorded actions on demonstrated states, BC's on visited ones."""
        tau, target = self.supervision.tau, self.supervision.supervised_target
        if not tau:
            return 0.0
        pairs = []
        if target != "bc":
            pairs.append(self.units.draw(self.demos, 64)[:2])
        if target != "demos":
            pairs.append((s, self.cloned.mode(s)))
        states, wanted = (torch.cat(column) for column in zip(*pairs, strict=True))
        error = (self.actor.mode(states) - wanted).square().mean()
        self.tally.add(supervised_loss=error)
        return tau * len(pairs) * error / (2 * self.units.action_spread.square().mean())
