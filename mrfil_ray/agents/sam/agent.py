from functools import partial

from mrfil_ray.agents.returns import Backup, n_step
from mrfil_ray.agents.sac.supervised import SupervisedSAC
from mrfil_ray.agents.sam.settings import SAMSettings
from mrfil_ray.data.batch import concatenate, unflatten
from mrfil_ray.data.episodes import Episodes
from mrfil_ray.data.sampler import Sampler
from mrfil_ray.data.stores import Store
from mrfil_ray.nets.actor import Actor
from mrfil_ray.nets.normaliser import Normaliser
from mrfil_ray.rewards.discriminator import DiscriminatorReward


class SAM(SupervisedSAC):
    settings: SAMSettings
    reward: DiscriminatorReward

    def __init__(
        self, settings: SAMSettings, normaliser: Normaliser, actor: Actor, demos: Episodes
    ) -> None:
        super().__init__(settings, normaliser, actor, demos)
        self.reward = DiscriminatorReward(settings, normaliser, demos)

    def backups(self, count: int) -> Backup:
        """Real rows, half over one step and half over `n_step`, and any demonstrated ones."""
        settings, size = self.settings, self.settings.batch_size
        relabel = partial(self.reward.relabel_with_finish, gamma=settings.gamma)

        def draw(store: Store, rows: int, length: int) -> Backup:
            sequences = Sampler({store: 1}, relabel).sequences(count * rows, length)
            return unflatten(n_step(sequences, settings.gamma), count, rows)

        expert = 0 if settings.observations_only else int(settings.demo_share * size)
        long = (size - expert) // 2
        plan: list[tuple[Store, int, int]] = [
            (self.replay, size - expert - long, 1),
            (self.replay, long, settings.n_step),
            (self.reward.demos, expert, 1),
        ]
        parts = [draw(store, rows, length) for store, rows, length in plan if rows]
        self.means.add(reward=parts[0].rewards.mean())
        return concatenate(parts, dim=1)
