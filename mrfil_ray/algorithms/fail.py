"""FAIL as an RLlib algorithm: episodes are cut just after the time step being trained."""

from typing import Any

import torch
from ray.rllib.core.columns import Columns

from mrfil_ray.agents.fail import agent as fail
from mrfil_ray.agents.fail.settings import FAILSettings
from mrfil_ray.algorithms.base import ImitationAlgorithm
from mrfil_ray.algorithms.config import ImitationConfig
from mrfil_ray.algorithms.module import Columnar, PolicyModule
from mrfil_ray.algorithms.runner import SampleRequest
from mrfil_ray.nets.actor import TimedActor
from mrfil_ray.nets.policy import TimedPolicy


class TimedModule(PolicyModule):
    """Its batches also hold `t`, the step's number within the episode."""

    def make_policy(self) -> TimedPolicy:
        settings, normaliser = self.plan.settings, self.normaliser
        assert isinstance(settings, FAILSettings) and settings.horizon
        sizes = normaliser.obs_size, normaliser.action_size, settings.hidden
        return TimedPolicy(normaliser, TimedActor(*sizes, settings.horizon, settings.exploring_std))

    def _forward(self, batch: Columnar, **kwargs: Any) -> Columnar:
        observation = batch[Columns.OBS]
        step = torch.full((len(observation),), int(batch[Columns.T]), device=observation.device)
        return {Columns.ACTIONS: self.policy(observation, step)[0]}

    def _forward_exploration(self, batch: Columnar, **kwargs: Any) -> Columnar:
        obs = self.normaliser.obs(batch[Columns.OBS])
        action = self.exploration.actor.explore(obs, int(batch[Columns.T]))
        return {Columns.ACTIONS: self.normaliser.env_action(action, batch[Columns.OBS])}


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
        return request._replace(steps=steps, cut=agent.stage, restart=starting)
