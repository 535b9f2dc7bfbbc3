from functools import partial

import numpy as np
import torch
from torch import Tensor

from mrfil_ray.agents.agent import Agent, Phase
from mrfil_ray.agents.bc.settings import CloningSettings
from mrfil_ray.data.episodes import Episodes
from mrfil_ray.nets.actor import Actor
from mrfil_ray.nets.metrics import Metrics, Progress, to_metrics
from mrfil_ray.nets.normaliser import Normaliser
from mrfil_ray.nets.optim import default_updates, minimise
from mrfil_ray.nets.soap import Soap

BATCH_SIZE = 128


class ExpertActions:
    """Every demonstrated action with its observation, whether or not another one follows it."""

    def __init__(self, demos: Episodes, normaliser: Normaliser) -> None:
        self.demos, self.normaliser = demos, normaliser
        self.last_rows = 0 if demos.last_actions is None else len(demos.last_actions)
        if self.last_rows and ends_with_own_action(demos, normaliser):
            # So few rows would be smoothed away, so they are repeated to a fifth of the whole.
            self.last_rows *= max(round(len(demos) / 4 / self.last_rows), 1)

    def __len__(self) -> int:
        return len(self.demos) + self.last_rows

    def sample(self, count: int) -> tuple[Tensor, Tensor]:
        demos, normaliser = self.demos, self.normaliser
        rows = torch.randint(len(self), (count,), device="cpu").numpy()
        is_last = rows >= len(demos)

        def gather(paired: np.ndarray, last: np.ndarray | None) -> Tensor:
            values = paired[np.where(is_last, 0, rows)]
            if last is not None:
                values[is_last] = last[(rows[is_last] - len(demos)) % len(last)]
            return normaliser.tensor(values)

        observations = gather(demos.observations, demos.last_observations)
        actions = gather(demos.actions, demos.last_actions)
        return normaliser.obs(observations), normaliser.action(actions, observations)


def ends_with_own_action(demos: Episodes, normaliser: Normaliser) -> bool:
    """Whether most last actions lie well outside all others, as a gripper's one closing does."""
    others = normaliser.batch(demos.subsample(10_000)).action
    low, high, last = others.amin(0), others.amax(0), normaliser.last_actions(demos)
    outside = (last - last.clamp(low, high)).abs().amax(1) > 0.25
    return bool(outside.float().mean() > 0.5)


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
    return to_metrics(bc_loss=minimise(loss, optimiser, updates, progress))


class BC(Agent):
    settings: CloningSettings

    def __init__(
        self, settings: CloningSettings, normaliser: Normaliser, actor: Actor, demos: Episodes
    ) -> None:
        super().__init__(settings, normaliser, actor, demos)
        self.expert_actions = ExpertActions(demos, normaliser)

    def phases(self) -> dict[str, Phase]:
        return {"cloning": partial(fit_clone, self.actor, self.expert_actions, self.settings)}
