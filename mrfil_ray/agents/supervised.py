"""SAC with the paper's supervised term (Equations 4 and 10), from a cloned start."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from mrfil_ray.agents.agent import Phase
from mrfil_ray.agents.cloning import clone
from mrfil_ray.agents.descent import Metrics, Progress
from mrfil_ray.agents.networks import Actor
from mrfil_ray.agents.replay import Steps
from mrfil_ray.agents.sac import SoftActorCritic
from mrfil_ray.agents.units import Units

if TYPE_CHECKING:
    from mrfil_ray.agents.methods import SupervisedSettings

Lesson = tuple[Tensor, Tensor, float]
"""States, the actions wanted in them, and the weight of missing those."""


class SupervisedSAC(SoftActorCritic):
    settings: SupervisedSettings

    def __init__(
        self, settings: SupervisedSettings, units: Units, actor: Actor, demos: Steps
    ) -> None:
        super().__init__(settings, units, actor, demos)
        self.cloned = copy.deepcopy(actor).requires_grad_(False)

    def phases(self) -> dict[str, Phase]:
        return {"cloning": self.start_from_clone} if self.settings.bc_start else {}

    def start_from_clone(self, progress: Progress) -> Metrics:
        metrics = clone(self, self.settings, progress)
        for twin in (self.cloned, self.policy):
            twin.load_state_dict(self.actor.state_dict())
        return metrics

    def supervised_term(self, s: Tensor) -> Tensor | float:
        """tau |pi_E - pi|^2."""
        if not (tau := self.settings.tau):
            return 0.0
        states, wanted, weights = zip(*self.lessons(s), strict=True)
        errors = (self.actor.mode(torch.cat(states)) - torch.cat(wanted)).square()
        self.tally.add(supervised_loss=errors.mean())
        parts = errors.split([len(part) for part in states])
        error = sum(weight * part.mean() for weight, part in zip(weights, parts, strict=True))
        return tau * error / (2 * self.units.action_spread.square().mean())

    def lessons(self, s: Tensor) -> Iterator[Lesson]:
        """Recorded actions on demonstrated states, and BC's on the visited ones, `s`."""
        if self.settings.supervised_target != "bc":
            shown = self.units.draw(self.demos, 64)
            yield shown.s, shown.a, 1.0
        if self.settings.supervised_target != "demos":
            yield s, self.cloned.mode(s), self.trust_in_bc()

    def trust_in_bc(self) -> float:
        """High while there are too few real steps to know better."""
        half = self.settings.bc_trust_steps
        return 5 * half / (half + int(self.real.added)) if half else 1.0
