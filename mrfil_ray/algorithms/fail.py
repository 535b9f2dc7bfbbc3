"""FAIL as an RLlib algorithm: episodes are cut just after the time step being trained."""

from typing import Any

import torch
from ray.rllib.core.columns import Columns

from mrfil_ray.agents import fail
from mrfil_ray.agents.methods import FAILSettings
from mrfil_ray.algorithms.base import ImitationAlgorithm
from mrfil_ray.algorithms.config import ImitationConfig
from mrfil_ray.algorithms.module import Columnar, PolicyModule
from mrfil_ray.algorithms.runner import SampleRequest


class TimedModule(PolicyModule):
    """Its batches also hold `t`, the step's number within the episode."""

    def make_actor(self) -> fail.TimedActor:
        assert isinstance(self.plan.settings, FAILSettings)
        return fail.TimedActor(self.units.states, self.units.actions, self.plan.settings)

    def act(self, choose: Any, batch: Columnar) -> Columnar:
        a: torch.Tensor = choose(int(batch[Columns.T]), self.units.state(batch[Columns.OBS]))
        return {Columns.ACTIONS: self.units.env_action(a)}

    def _forward(self, batch: Columnar, **kwargs: Any) -> Columnar:
        return self.act(self.policy.at, batch)

    def _forward_exploration(self, batch: Columnar, **kwargs: Any) -> Columnar:
        return self.act(self.actor.explore, batch)


class FAILConfig(ImitationConfig):
    algo = "fail"
    agent_class = fail.FAIL
    module_class = TimedModule


class FAIL(ImitationAlgorithm):
    config_class = FAILConfig

    def request(self, request: SampleRequest) -> SampleRequest:
        agent = self.learner.agent
        steps = min(request.steps, agent.steps_left())
        starting = agent.seen == int(agent.span[0])
        return request._replace(steps=steps, cut=int(agent.timed.stage), restart=starting)
