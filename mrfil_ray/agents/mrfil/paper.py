"""MRFIL as its paper has it (Zhang, arXiv 2111.11711), with the errata in docs/methods/mrfil.md.

Equations 2 and 3 are in rewards/ensemble.py, 4 and 10 in sac/supervised.py, and 5 in corollary.py.
"""

from torch import Tensor

from mrfil_ray.agents.agent import Phase
from mrfil_ray.agents.mrfil.corollary import return_gap
from mrfil_ray.agents.mrfil.settings import PaperSettings
from mrfil_ray.agents.returns import Backup, one_step
from mrfil_ray.agents.rollouts import branches
from mrfil_ray.agents.sac.supervised import SupervisedSAC
from mrfil_ray.data.batch import Batch
from mrfil_ray.data.episodes import Episodes
from mrfil_ray.data.sampler import Sampler
from mrfil_ray.data.stores import ReplayBuffer
from mrfil_ray.nets.actor import Actor
from mrfil_ray.nets.dynamics import DynamicsModel
from mrfil_ray.nets.metrics import Metrics, Progress, to_metrics
from mrfil_ray.nets.normaliser import Normaliser
from mrfil_ray.nets.optim import default_updates
from mrfil_ray.rewards.ensemble import EnsembleReward
from mrfil_ray.rewards.reward import with_finish


class PaperMRFIL(SupervisedSAC):
    """`ensemble` is a copy of the reward-model actor's, which is loaded before MBSR."""

    settings: PaperSettings
    imagined_capacity = 30_000

    def __init__(
        self, settings: PaperSettings, normaliser: Normaliser, actor: Actor, demos: Episodes
    ) -> None:
        super().__init__(settings, normaliser, actor, demos)
        self.ensemble = EnsembleReward(settings, normaliser, demos)
        self.reward = self.ensemble
        self.model = DynamicsModel(settings, normaliser)
        self.imagined = ReplayBuffer(self.imagined_capacity, saved=True)
        self.standing = 1.0

    # Algorithm 1: pre-training by multi-branch short rollouts, with no environment step.

    def phases(self) -> dict[str, Phase]:
        return super().phases() | {"dynamics": self.fit_model, "mbsr": self.mbsr}

    def fit_model(self, progress: Progress) -> Metrics:
        """Fit m0 to the demonstrations."""
        loss = self.model.fit(lambda: self.demos.sample(128), self.model_updates(), progress)
        return to_metrics(model_loss=loss)

    def model_updates(self) -> int:
        return self.settings.model_updates or 2 * default_updates(len(self.demos)) // 5

    def mbsr(self, progress: Progress) -> Metrics:
        """Train on short noisy branches that explore, and on longer ones that exploit."""
        settings = self.settings
        for i in range(settings.mbsr_updates):
            if i % 100 == 0:
                progress(i / settings.mbsr_updates)
                explore, exploit = settings.exploration_length, settings.exploitation_length
                self.imagine(self.demos.sample(200).obs, explore, settings.exploration_noise)
                self.imagine(self.demos.sample(100).obs, exploit)
            # The actor waits until the critic has something to say.
            train_actor = settings.mbsr_trains_actor and i > settings.mbsr_updates // 4
            batch = self.imagined.sample(settings.batch_size)
            self.make_update(self.update, self.backup(batch), train_actor)
        return self.means.take() | return_gap(
            self.exported_actor,
            self.model,
            self.ensemble,
            self.demos.sample(2000),
            settings.gamma,
            falls=settings.termination != "success",
        )

    def imagine(self, obs: Tensor, length: int, noise: float = 0.0) -> None:
        self.imagined.add(self.reward.relabel(branches(self.actor, self.model, obs, length, noise)))

    # Algorithm 2: after each round of real steps, supervised SAC's updates on all of them.

    def backups(self, count: int) -> Backup:
        sampler = Sampler({self.replay: 1}, self.reward.relabel)
        return self.backup(sampler.batches(count, self.settings.batch_size))

    def backup(self, batch: Batch) -> Backup:
        return one_step(self.with_finish(batch), self.settings.gamma)

    # Not in the paper: tasks that end in success, and a measure of progress.

    def with_finish(self, batch: Batch) -> Batch:
        """A success earns 1 for ever, and a failure nothing.

        An untold finish earns several times its last reward, so that a crash is worth little.
        """
        multiple = self.settings.finish_multiple * (self.settings.termination == "success")
        if not multiple and batch.outcome is None:
            return batch
        absorbing_reward = (multiple * batch.known_reward).clamp(max=1)
        if batch.outcome is not None:
            absorbing_reward = absorbing_reward.where(batch.outcome < 0, batch.outcome)
        return with_finish(batch, absorbing_reward, self.settings.gamma)

    def begin_round(self, new_steps: int) -> Metrics:
        self.standing = self.ensemble.standing(self.replay.newest(self.settings.standing_steps))
        reward = self.reward.relabel(self.replay.newest(new_steps)).known_reward.mean()
        return (
            super().begin_round(new_steps) | to_metrics(reward=reward) | {"standing": self.standing}
        )
