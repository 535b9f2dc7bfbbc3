"""The RLModule that env runners act with, and the two connectors around it."""

from typing import Any

import torch
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.torch import TorchRLModule

from mrfil_ray.nets.actor import Actor
from mrfil_ray.nets.normaliser import Normaliser
from mrfil_ray.nets.policy import Policy
from mrfil_ray.runs.plan import Plan

Columnar = dict[str, Any]


class PolicyModule(TorchRLModule):
    """Raw observations in, actions in the environment's units out.

    It holds only what acting needs. Critics and models are the Learner's, and stay out of syncs.
    """

    def setup(self) -> None:
        assert isinstance(self.model_config, dict)
        self.plan: Plan = self.model_config["plan"]
        env_spec = self.plan.env_spec
        self.normaliser = Normaliser(
            env_spec.states, env_spec.low, env_spec.high, self.plan.settings
        )
        self.exploration = self.make_policy()
        """The policy that takes training steps."""
        self.policy = self.make_policy()
        """The policy that is evaluated and exported."""

    def make_policy(self) -> Any:
        settings, normaliser = self.plan.settings, self.normaliser
        sizes = normaliser.obs_size, normaliser.action_size, settings.hidden
        return Policy(normaliser, Actor(*sizes, settings.max_log_std))

    def _forward(self, batch: Columnar, **kwargs: Any) -> Columnar:
        distribution, _ = self.policy(batch[Columns.OBS])
        return {Columns.ACTIONS: distribution.mode()}

    def _forward_exploration(self, batch: Columnar, **kwargs: Any) -> Columnar:
        distribution, _ = self.exploration(batch[Columns.OBS])
        action = distribution.sample()
        if not self.normaliser.fitted:  # Nothing has been learned yet.
            random = torch.empty_like(action).uniform_(-1, 1)
            action = self.normaliser.env_action(random, batch[Columns.OBS])
        return {Columns.ACTIONS: action}


# RLlib's stock pipelines have a dozen pieces for batches, agents and memory, each of them timed.
# With one environment and no memory, these two do the same in a fraction of the time.


class Observe(ConnectorV2):
    def __call__(self, *, episodes: list[Any], **kwargs: Any) -> Columnar:
        (episode,) = episodes
        return {
            Columns.OBS: torch.from_numpy(episode.get_observations(-1)[None]),
            Columns.T: episode.t,
        }


class Act(ConnectorV2):
    def __call__(self, *, batch: Columnar, **kwargs: Any) -> Columnar:
        return {name: column.numpy() for name, column in batch.items()}
