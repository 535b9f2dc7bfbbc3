from dataclasses import replace

import torch
from torch import Tensor

from mrfil_ray.agents.agent import Phase
from mrfil_ray.agents.bc.agent import BC, cloning_loss, cloning_optimiser
from mrfil_ray.agents.dagger.settings import DAggerSettings
from mrfil_ray.data.episodes import Episodes
from mrfil_ray.data.stores import ReplayBuffer
from mrfil_ray.nets.actor import Actor
from mrfil_ray.nets.metrics import Metrics, to_metrics
from mrfil_ray.nets.normaliser import Normaliser
from mrfil_ray.nets.optim import minimise

BATCH_SIZE = 256


class DAgger(BC):
    settings: DAggerSettings

    def __init__(
        self, settings: DAggerSettings, normaliser: Normaliser, actor: Actor, demos: Episodes
    ) -> None:
        super().__init__(settings, normaliser, actor, demos)
        self.labelled = ReplayBuffer(capacity=2**40)

    def phases(self) -> dict[str, Phase]:
        return super().phases() if len(self.demos) else {}

    def remember(self, steps: Episodes) -> None:
        assert steps.labels is not None
        steps = replace(steps, actions=steps.labels)
        if not self.normaliser.fitted:  # With no demonstrations, the expert drove the first round.
            self.normaliser.fit(steps)
        self.labelled.add(self.normaliser.batch(steps), steps)

    def learn(self, new_steps: int) -> Metrics:
        """Refit on all labels. Demonstrations fill their share of each batch, up to half."""
        settings, expert = self.settings, self.expert_actions
        rows = len(expert) + len(self.labelled)
        demonstrated = min(BATCH_SIZE * len(expert) // rows, BATCH_SIZE // 2)

        def draw() -> tuple[Tensor, Tensor]:
            batch = self.labelled.sample(BATCH_SIZE - demonstrated)
            obs, action = batch.obs, batch.action
            if demonstrated:
                more_obs, more_action = expert.sample(demonstrated)
                obs, action = torch.cat([obs, more_obs]), torch.cat([action, more_action])
            return obs, action

        def loss(drawn: tuple[Tensor, Tensor]) -> Tensor:
            return cloning_loss(self.actor, *drawn, self.normaliser.action_spread, settings)

        optimiser = cloning_optimiser(self.actor, settings, rows)
        last = minimise(loss, draw, optimiser, settings.refit_updates)
        return to_metrics(bc_loss=last) | {"expert_labels": len(self.labelled)}
