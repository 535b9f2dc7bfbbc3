"""SAC with the MRFIL paper's supervised term (Equations 4 and 10)."""

import copy
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from mrfil_ray.agents.agent import Phase
from mrfil_ray.agents.bc.agent import ExpertActions, fit_clone
from mrfil_ray.agents.sac.agent import SoftActorCritic
from mrfil_ray.agents.sac.settings import SupervisedSettings
from mrfil_ray.agents.sac.standard import Standard
from mrfil_ray.data.episodes import Episodes, Source
from mrfil_ray.data.stores import ReplayBuffer
from mrfil_ray.nets.actor import Actor
from mrfil_ray.nets.graphs import on_host
from mrfil_ray.nets.metrics import Metrics, Progress, UpdateMetrics
from mrfil_ray.nets.normaliser import Normaliser

EXPERT_BATCH_SIZE = 64
CORRECTION_WEIGHT = 4.0
"""Against the demonstrations', as corrections show just what the learner gets wrong."""


class CloningTarget(NamedTuple):
    obs: Tensor
    action: Tensor
    weight: float


def supervised_term(
    actor: Actor, targets: Sequence[CloningTarget], tau: float, action_spread: Tensor
) -> tuple[Tensor, UpdateMetrics]:
    """tau / 2 |pi_E(s) - pi(s)|^2, with actions measured by their demonstrated spread."""
    obs, actions, weights = zip(*targets, strict=True)
    errors = (actor.mode(torch.cat(obs)) - torch.cat(actions)).square()
    parts = errors.split([len(part) for part in obs])
    error = sum(weight * part.mean() for weight, part in zip(weights, parts, strict=True))
    return tau * error / (2 * action_spread.square().mean()), {"supervised_loss": errors.mean()}


class SupervisedSAC(SoftActorCritic):
    settings: SupervisedSettings

    def __init__(
        self, settings: SupervisedSettings, normaliser: Normaliser, actor: Actor, demos: Episodes
    ) -> None:
        super().__init__(settings, normaliser, actor, demos)
        self.expert_actions = ExpertActions(self.demos)
        self.corrections = ReplayBuffer(settings.replay_size)
        self.standard = Standard(settings.termination == "success")
        self.clone = copy.deepcopy(actor).requires_grad_(False)

    def remember(self, steps: Episodes) -> None:
        super().remember(steps)
        self.standard.add(steps)
        if (corrected := steps.source == Source.INTERVENTION).any():
            self.corrections.add(self.normaliser.batch(steps.take(corrected)))

    def phases(self) -> dict[str, Phase]:
        """The supervised term needs a clone even where the actor does not start as one."""
        if self.settings.bc_start:
            return {"cloning": self.start_from_clone}
        return {"bc_target": self.fit_bc_target} if self.settings.tau else {}

    def fit_bc_target(self, progress: Progress) -> Metrics:
        self.clone.requires_grad_(True)
        metrics = fit_clone(self.clone, self.expert_actions, self.settings, progress)
        self.clone.requires_grad_(False)
        return metrics

    def start_from_clone(self, progress: Progress) -> Metrics:
        metrics = self.fit_bc_target(progress)
        for actor in (self.actor, self.exported_actor):
            actor.load_state_dict(self.clone.state_dict())
        return metrics

    def go_on_from_actor(self) -> None:
        """It takes the clone's place in the supervised term, which would otherwise undo it."""
        super().go_on_from_actor()
        self.clone.load_state_dict(self.actor.state_dict())

    def update_case(self) -> Hashable:
        return super().update_case(), bool(self.corrections)

    def actor_penalty(self, obs: Tensor) -> tuple[Tensor | float, UpdateMetrics]:
        if not self.settings.tau:
            return super().actor_penalty(obs)
        tau, targets = on_host(
            lambda: (self.settings.tau * self.imitation_weight(), list(self.cloning_targets(obs)))
        )
        return supervised_term(self.actor, targets, tau, self.normaliser.action_spread)

    def imitation_weight(self) -> float:
        """A factor on the terms that copy the demonstrator."""
        return 1.0

    def cloning_targets(self, visited: Tensor) -> Iterator[CloningTarget]:
        """Recorded actions on demonstrated states, and the clone's on the visited ones."""
        if self.settings.supervised_target != "bc":
            yield CloningTarget(*self.expert_actions.sample(EXPERT_BATCH_SIZE), 1.0)
        if self.corrections:
            batch = self.corrections.sample(EXPERT_BATCH_SIZE)
            weight = CORRECTION_WEIGHT * min(len(self.corrections) / EXPERT_BATCH_SIZE, 1)
            yield CloningTarget(self.demos.blurred(batch.obs), batch.action, weight)
        if self.settings.supervised_target != "demos":
            yield CloningTarget(visited, self.clone.mode(visited), self.clone_weight())

    def clone_weight(self) -> float:
        """High while there are too few real steps to know better, or when they show a loss."""
        if not (half := self.settings.bc_trust_steps):
            return 1.0
        weight = self.settings.bc_trust * half / (half + int(self.replay.added))
        return weight * self.standard.pull()
