from functools import cached_property, partial
from typing import NamedTuple

import torch
from torch import Tensor

from mrfil_ray.agents.agent import Agent, Phase
from mrfil_ray.agents.bc.settings import CloningSettings
from mrfil_ray.data.batch import select
from mrfil_ray.data.episodes import Episodes
from mrfil_ray.nets.actor import Actor
from mrfil_ray.nets.metrics import Metrics, Progress, to_metrics
from mrfil_ray.nets.mixing import Demos
from mrfil_ray.nets.normaliser import Normaliser
from mrfil_ray.nets.optim import AdamW, default_updates, minimise
from mrfil_ray.nets.soap import Soap

BATCH_SIZE = 128


class Decided(NamedTuple):
    obs: Tensor
    action: Tensor


class ExpertActions:
    """Every demonstrated action with its observation, whether or not another one follows it."""

    def __init__(self, store: Demos) -> None:
        self.store, self.normaliser = store, store.normaliser
        demos, normaliser = store.episodes, store.normaliser
        if store.mixed:
            _ = store.alignment  # Now, so that a resumed run rounds its distances alike.
        self.last_rows = 0 if demos.last_actions is None else len(demos.last_actions)
        if self.last_rows and ends_with_own_action(demos, normaliser):
            # So few rows would be smoothed away, so they are repeated to a fifth of the whole.
            self.last_rows *= max(round(len(demos) / 4 / self.last_rows), 1)

    def __len__(self) -> int:
        return len(self.store) + self.last_rows

    def sample(self, count: int) -> tuple[Tensor, Tensor]:
        store, rows = self.store, torch.randint(len(self), (count,), device="cpu")
        obs, action, *_ = store.sample(count) if store.mixed else store.at(rows)
        if self.last_rows:
            beyond = (rows - len(store)).to(obs.device)
            last_obs, last_action = select(self.last, beyond % len(self.last.obs))
            paired = beyond[:, None] < 0
            obs, action = obs.where(paired, last_obs), action.where(paired, last_action)
        return store.blurred(obs), action

    @cached_property
    def last(self) -> Decided:
        """The episodes' last actions, which no observation follows."""
        demos, normaliser = self.store.episodes, self.normaliser
        assert demos.last_observations is not None
        obs = normaliser.obs(normaliser.tensor(demos.last_observations))
        return Decided(obs, normaliser.last_actions(demos))


def ends_with_own_action(demos: Episodes, normaliser: Normaliser) -> bool:
    """Whether most last actions lie well outside all others, as a gripper's one closing does."""
    others = normaliser.batch(demos.subsample(10_000)).action
    low, high, last = others.amin(0), others.amax(0), normaliser.last_actions(demos)
    outside = (last - last.clamp(low, high)).abs().amax(1) > 0.25
    return bool(outside.float().mean() > 0.5)


def cloning_loss(
    actor: Actor, obs: Tensor, action: Tensor, action_spread: Tensor, settings: CloningSettings
) -> Tensor:
    """Squared error of the action, and a pull towards the exploration noise to start from.

    A chunk's error is a distance instead. That picks the commoner of two ways on, not their mean.
    """
    mean, log_std = actor.net(obs).chunk(2, 1)
    squares = (actor.distribution(mean, log_std).mode() - action).square()
    unit = action_spread.square().mean()
    chunks = (settings.chunk or 1) > 1
    error = (squares.mean(1) / unit + 1e-4).sqrt().mean() if chunks else squares.mean() / unit
    return 0.5 * error + 0.1 * (log_std - settings.initial_log_std).square().mean()


def cloning_optimiser(actor: Actor, settings: CloningSettings, rows: int) -> AdamW:
    """SOAP would learn a few hundred rows by heart, so weights decay more when rows are few."""
    decay = min(400 / rows, 2) if settings.bc_weight_decay is None else settings.bc_weight_decay
    if settings.bc_optimiser == "adam":
        return AdamW(actor.parameters(), settings.bc_lr, decay)
    return Soap(actor.parameters(), settings.bc_lr, decay, max_size=settings.max_matrix_size)


def fit_clone(
    actor: Actor, expert: ExpertActions, settings: CloningSettings, progress: Progress
) -> Metrics:
    def loss(rows: tuple[Tensor, Tensor]) -> Tensor:
        return cloning_loss(actor, *rows, expert.normaliser.action_spread, settings)

    rows = len(expert) * max((settings.chunk or 1) // 2, 1)  # A chunk holds more to learn.
    optimiser = cloning_optimiser(actor, settings, rows)
    updates = settings.bc_updates or default_updates(rows)
    draw = partial(expert.sample, BATCH_SIZE)
    return to_metrics(bc_loss=minimise(loss, draw, optimiser, updates, progress))


class BC(Agent):
    settings: CloningSettings

    def __init__(
        self, settings: CloningSettings, normaliser: Normaliser, actor: Actor, demos: Episodes
    ) -> None:
        super().__init__(settings, normaliser, actor, demos)
        self.expert_actions = ExpertActions(self.demos)

    def phases(self) -> dict[str, Phase]:
        return {"cloning": partial(fit_clone, self.actor, self.expert_actions, self.settings)}
