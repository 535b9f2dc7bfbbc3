"""The RLlib Learner: it owns a method's agent, and makes many updates per call."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.learner.torch.torch_learner import TorchLearner

from mrfil_ray.agents.agent import Agent, Arrays, arrays, load_arrays
from mrfil_ray.agents.descent import Metrics, Progress
from mrfil_ray.agents.migration import upgraded
from mrfil_ray.agents.replay import Steps
from mrfil_ray.algorithms.ray_private import publish_weights
from mrfil_ray.data.episodes import Episodes
from mrfil_ray.nets.compute import computing, stream


def steps_of(steps: Episodes) -> Steps:
    return Steps(*(getattr(steps, name) for name in Steps._fields))


class AgentLearner(TorchLearner):
    config: Any
    agent: Agent

    @contextmanager
    def computing(self, *place: int | str) -> Iterator[None]:
        settings = self.config.plan.settings
        with computing(stream(settings.seed, *place), settings.threads, settings.bfloat16):
            yield
        publish_weights(self)

    def build(self) -> None:
        with self.computing("module"):
            super().build()
        self.policy_module: Any = self.module[DEFAULT_MODULE_ID].unwrapped()
        self.start_agent()

    def configure_optimizers_for_module(self, *args: Any, **kwargs: Any) -> None:
        """The agent has its own."""

    def compute_loss_for_module(self, **kwargs: Any) -> Any:
        raise TypeError("This learner draws its own batches: call `learn`, not `update`.")

    def start_agent(self) -> None:
        module, demos = self.policy_module, steps_of(self.config.folder.demos())
        with self.computing("agent"), torch.device(self.device):
            if demos.count:
                module.normaliser.fit(demos)
            agent = self.config.agent_class(
                self.config.plan.settings, module.normaliser, module.exploration.actor, demos
            )
        self.agent, module.policy.actor = agent, agent.policy

    def run_phase(self, name: str, progress: Progress) -> Metrics:
        with self.computing(name):
            return self.agent.phases()[name](progress)

    def remember(self, steps: Episodes) -> None:
        told = {"dagger": steps.labels, "fail": steps.time}
        self.agent.remember(steps_of(steps), told.get(self.agent.settings.algo, steps.rewards))

    def learn(self, steps: Episodes, so_far: int) -> Metrics:
        with self.computing("learn", so_far):
            self.remember(steps)
            return self.agent.learn_all(len(steps))

    def arrays(self) -> Arrays:
        return arrays(self.agent)

    def restore(self, state: Arrays) -> None:
        """A fresh agent with a checkpoint's arrays. It has yet to remember its real steps."""
        self.start_agent()
        load_arrays(self.agent, upgraded(state, self.arrays()))
