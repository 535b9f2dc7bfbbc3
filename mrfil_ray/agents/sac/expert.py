"""Standard SAC on the environment's reward, to train an expert."""

import numpy as np

from mrfil_ray.agents.sac.agent import SoftActorCritic
from mrfil_ray.agents.sac.settings import SACSettings
from mrfil_ray.data.episodes import Episodes
from mrfil_ray.errors import RunError
from mrfil_ray.nets.actor import Actor
from mrfil_ray.nets.metrics import Metrics
from mrfil_ray.nets.normaliser import Normaliser
from mrfil_ray.rewards.task import TaskReward


class Expert(SoftActorCritic):
    settings: SACSettings

    def __init__(
        self, settings: SACSettings, normaliser: Normaliser, actor: Actor, demos: Episodes
    ) -> None:
        super().__init__(settings, normaliser, actor, demos)
        self.reward = TaskReward(settings, normaliser, demos)
        self.warmup: list[Episodes] = []
        """The first steps, which wait until there are enough to fit the normaliser."""

    def remember(self, steps: Episodes) -> None:
        assert steps.rewards is not None
        if not np.isfinite(steps.rewards).all():
            raise RunError("The environment gave a NaN or infinite reward, which sac learns from.")
        if not self.normaliser.fitted:
            self.warmup.append(steps)
            if sum(map(len, self.warmup)) < self.settings.warmup_steps:
                return
            steps, self.warmup = Episodes.concatenate(self.warmup), []
            self.normaliser.fit_roughly(steps)
        super().remember(steps)

    def learn(self, new_steps: int) -> Metrics:
        return super().learn(min(new_steps, int(self.replay.added) - self.settings.warmup_steps))
