"""The RLModule that env runners act with, and the two connectors around it."""

from typing import Any

import torch
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import Tensor

from mrfil_ray.nets.normaliser import Normaliser
from mrfil_ray.nets.policy import Policy, make_actor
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
        self.states: dict[Policy, Tensor | None] = {}

    def make_policy(self) -> Any:
        return Policy(self.normaliser, make_actor(self.normaliser, self.plan.settings))

    def played(self, policy: Policy, decided: Tensor, batch: Columnar) -> Tensor:
        action, self.states[policy] = policy.play(decided, *self.inputs(policy, batch))
        return action

    def inputs(self, policy: Policy, batch: Columnar) -> tuple[Tensor, Tensor | None]:
        """A policy's state goes on from its last call, unless the batch's `t` is 0 or missing."""
        observation = batch[Columns.OBS]
        if not policy.state_size:
            return observation, None
        if batch.get(Columns.T) and policy in self.states:
            return observation, self.states[policy]
        return observation, observation.new_zeros(len(observation), policy.state_size)

    def _forward(self, batch: Columnar, **kwargs: Any) -> Columnar:
        decided = self.policy.decide(*self.inputs(self.policy, batch)).mode()
        return {Columns.ACTIONS: self.played(self.policy, decided, batch)}

    def _forward_exploration(self, batch: Columnar, **kwargs: Any) -> Columnar:
        decided = self.exploration.decide(*self.inputs(self.exploration, batch)).sample()
        if not self.normaliser.fitted:  # Nothing has been learned yet.
            decided = torch.empty_like(decided).uniform_(-1, 1)
        return {Columns.ACTIONS: self.played(self.exploration, decided, batch)}


# RLlib's stock pipelines have a dozen pieces for batches, agents and memory, each of them timed.
# With one environment, these two do the same in a fraction of the time.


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
