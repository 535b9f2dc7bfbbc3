from functools import partial

import numpy as np
import torch
from torch import Tensor

from mrfil_ray.agents.agent import Agent, Phase
from mrfil_ray.agents.bc.settings import CloningSettings
from mrfil_ray.data.episodes import Episodes
from mrfil_ray.nets.actor import Actor
from mrfil_ray.nets.metrics import Metrics, Progress, read
from mrfil_ray.nets.normaliser import Normaliser
from mrfil_ray.nets.optim import default_updates, minimise
from mrfil_ray.nets.soap import Soap

BATCH_SIZE = 128


class ExpertActions:
    """Every demonstrated action with its observation, whether or not another one follows it."""

    def __init__(self, demos: Episodes, normaliser: Normaliser) -> None:
        self.demos, self.normaliser = demos, normaliser

    def __len__(self) -> int:
        last = self.demos.last_actions
        return len(self.demos) + (0 if last is None else len(last))

    def sample(self, count: int) -> tuple[Tensor, Tensor]:
        demos, normaliser = self.demos, self.normaliser
        rows = torch.randint(len(self), (count,), device="cpu").numpy()
        is_last = rows >= len(demos)

        def gather(paired: np.ndarray, last: np.ndarray | None) -> Tensor:
            values = paired[np.where(is_last, 0, rows)]
            if last is not None:
                values[is_last] = last[rows[is_last] - len(demos)]
            return normaliser.tensor(values)

        obs = normaliser.obs(gather(demos.observations, demos.last_observations))
        return obs, normaliser.action(gather(demos.actions, demos.last_actions))


def cloning_loss(
    actor: Actor, obs: Tensor, action: Tensor, action_spread: Tensor, initial_log_std: float
) -> Tensor:
    """Squared error of the action, and a pull towards the exploration noise to start from."""
    mean, log_std = actor.net(obs).chunk(2, 1)
    error = (mean.tanh() - action).square().mean() / action_spread.square().mean()
    return 0.5 * error + 0.1 * (log_std - initial_log_std).square().mean()


def cloning_optimiser(actor: Actor, settings: CloningSettings, rows: int) -> Soap:
    """SOAP would learn a few hundred rows by heart, so weights decay more when rows are few."""
    decay = min(400 / rows, 2) if settings.bc_weight_decay is None else settings.bc_weight_decay
    return Soap(actor.parameters(), settings.bc_lr, decay, max_size=settings.max_matrix_size)


def fit_clone(
    actor: Actor, expert: ExpertActions, settings: CloningSettings, progress: Progress
) -> Metrics:
    def loss() -> Tensor:
        spread = expert.normaliser.action_spread
        return cloning_loss(actor, *expert.sample(BATCH_SIZE), spread, settings.initial_log_std)

    optimiser = cloning_optimiser(actor, settings, len(expert))
    updates = settings.bc_updates or default_updates(len(expert))
    return read(bc_loss=minimise(loss, optimiser, updates, progress))


class BC(Agent):
    settings: CloningSettings

    def __init__(
        self, settings: CloningSettings, normaliser: Normaliser, actor: Actor, demos: Episodes
    ) -> None:
        super().__init__(settings, normaliser, actor, demos)
        self.expert_actions = ExpertActions(demos, normaliser)

    def phases(self) -> dict[str, Phase]:
        return {"cloning": partial(fit_clone, self.actor, self.expert_actions, self.settings)}
