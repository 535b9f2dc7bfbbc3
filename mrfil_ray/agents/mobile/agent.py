import math

import torch

from mrfil_ray.agents.mobile.settings import MobILESettings
from mrfil_ray.agents.returns import Backup, one_step
from mrfil_ray.agents.rollouts import branches
from mrfil_ray.agents.sac.agent import SoftActorCritic
from mrfil_ray.data.batch import Batch
from mrfil_ray.data.episodes import Episodes
from mrfil_ray.data.sampler import Sampler
from mrfil_ray.data.stores import ReplayBuffer
from mrfil_ray.nets.actor import Actor
from mrfil_ray.nets.dynamics import DynamicsEnsemble
from mrfil_ray.nets.metrics import Metrics
from mrfil_ray.nets.normaliser import Normaliser
from mrfil_ray.rewards.kernel import KernelReward
from mrfil_ray.rewards.reward import with_finish

MODEL_BATCH_SIZE = 256
IMAGINED_PER_STEP = 20


class MobILE(SoftActorCritic):
    settings: MobILESettings

    def __init__(
        self, settings: MobILESettings, normaliser: Normaliser, actor: Actor, demos: Episodes
    ) -> None:
        super().__init__(settings, normaliser, actor, demos)
        self.models = DynamicsEnsemble(
            normaliser, settings.model_hidden, settings.ensemble_size, settings.model_lr
        )
        self.imagined = ReplayBuffer(50_000, saved=True)
        self.reward = KernelReward(settings, normaliser, demos)
        self.reward.fit()

    def begin_round(self, new_steps: int) -> Metrics:
        self.update_models(math.ceil(new_steps * self.settings.model_updates_per_step))
        self.imagine(max(5, IMAGINED_PER_STEP * new_steps // self.settings.branch_length))
        return super().begin_round(new_steps)

    def update_models(self, count: int) -> None:
        """Terminations are rare, and a model that misses them lets the policy fall for free."""
        pool = self.replay.random_rows(20_000)
        weights = 1 + (self.settings.terminal_weight - 1) * self.replay.get_buffer("terminal")[pool]
        picked = torch.multinomial(weights, count * MODEL_BATCH_SIZE, replacement=True)
        for rows in pool[picked].split(MODEL_BATCH_SIZE):
            self.means.add(model_loss=self.graphs.run(self.models.update, self.replay.at(rows)))

    def imagine(self, count: int) -> None:
        """One rollout in five starts from a demonstrated state. Each step keeps its bonus."""
        obs = self.replay.sample(count).obs
        obs[::5] = self.demos.sample(len(obs[::5])).obs
        steps = branches(self.actor, self.models, obs, self.settings.branch_length)
        most_on_real = self.models.disagreement(self.replay.sample(1000)).max()
        bonus = (self.models.disagreement(steps) / most_on_real).clamp(max=1)
        self.imagined.add(steps._replace(bonus=bonus))
        self.means.add(bonus=bonus.mean())

    def backups(self, count: int) -> Backup:
        settings, share = self.settings, self.settings.real_share
        sampler = Sampler({self.replay: share, self.imagined: 1 - share}, self.relabel)
        return one_step(sampler.batches(count, settings.batch_size), settings.gamma)

    def relabel(self, batch: Batch) -> Batch:
        """The discriminator's reward, mixed with the bonus of imagined steps."""
        settings = self.settings
        reward = (1 - settings.bonus) * self.reward(batch)
        if batch.bonus is not None:
            reward = reward + settings.bonus * batch.bonus
        batch = batch._replace(reward=reward)
        if settings.termination == "success":
            return with_finish(batch, reward, settings.gamma)
        return batch
