"""What every reward has in common."""

import inspect
import pkgutil
from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from mrfil_ray.data.batch import Batch
from mrfil_ray.data.episodes import Episodes
from mrfil_ray.data.stores import ReplayBuffer
from mrfil_ray.errors import UserError
from mrfil_ray.nets.metrics import Metrics
from mrfil_ray.nets.mixing import Demos
from mrfil_ray.nets.normaliser import Normaliser
from mrfil_ray.settings import RunSettings


class Reward(nn.Module, ABC):
    """Calling it gives each row's reward. Its parameters and buffers are part of a checkpoint."""

    def __init__(self, settings: RunSettings, normaliser: Normaliser, demos: Episodes) -> None:
        super().__init__()
        self.settings, self.normaliser = settings, normaliser
        self.demos = Demos(demos, normaliser)

    def fit(self) -> None:
        """Learn from the demonstrations, once, before the first step."""

    def update(self, replay: ReplayBuffer, new_steps: int) -> Metrics:
        """Learn from the run's own steps, once a round."""
        return {}

    @abstractmethod
    def forward(self, batch: Batch) -> Tensor:
        """As [rows]. In imagined rollouts, the actor's gradient runs through it."""

    @torch.no_grad()
    def relabel(self, batch: Batch) -> Batch:
        return batch._replace(reward=self(batch))


def with_finish(batch: Batch, absorbing_reward: Tensor, gamma: float) -> Batch:
    """Pay a terminal step for an absorbing state that earns `absorbing_reward` for ever.

    Imitation rewards are positive, so without this a learner would hover rather than finish.
    """
    finish = batch.terminal * gamma / (1 - gamma) * absorbing_reward
    return batch._replace(reward=batch.known_reward + finish)


def reward_class(name: str) -> type[Reward]:
    """A user's own, given as `module:Class`."""
    try:
        kind = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"Cannot load the reward {name}: {error}.") from None
    if not (isinstance(kind, type) and issubclass(kind, Reward)) or inspect.isabstract(kind):
        raise UserError(f"The reward {name} must subclass {__name__}.Reward and define forward.")
    return kind
