"""The RLlib Learner: it owns a method's agent, and makes many updates per call."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.learner.torch.torch_learner import TorchLearner

from mrfil_ray.algorithms.ray_private import publish_weights
from mrfil_ray.learning.agent import Agent, Arrays, arrays, load_arrays
from mrfil_ray.learning.arithmetic import computing, stream
from mrfil_ray.learning.descent import Metrics, Progress
from mrfil_ray.learning.migration import upgraded
from mrfil_ray.learning.replay import Steps


def steps_of(rows: np.ndarray) -> Steps:
    """Journal rows without the environment's reward."""
    return Steps(
        *(rows[k] for k in ("observation", "action", "next_observation", "terminal", "timeout"))
    )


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
        module, demos = self.policy_module, Steps(*self.config.folder.demos())
        with self.computing("agent"), torch.device(self.device):
            if demos.count:
                module.units.fit(demos)
            agent = self.config.agent_class(
                self.config.plan.settings, module.units, module.actor, demos
            )
        self.agent, module.policy = agent, agent.policy

    def run_phase(self, name: str, progress: Progress) -> Metrics:
        with self.computing(name):
            return self.agent.phases()[name](progress)

    def learn(self, steps: Steps, signal: np.ndarray | None, so_far: int) -> Metrics:
        with self.computing("learn", so_far):
            self.agent.remember(steps, signal)
            return self.agent.learn_all(steps.count)

    def arrays(self) -> Arrays:
        return arrays(self.agent)

    def restore(self, state: Arrays) -> None:
        """A fresh agent with a checkpoint's arrays. It has yet to remember its real steps."""
        self.start_agent()
        load_arrays(self.agent, upgraded(state, self.arrays()))
