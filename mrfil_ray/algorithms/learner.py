"""The RLlib Learner: it owns a method's agent, and makes many updates per call."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.learner.torch.torch_learner import TorchLearner

from mrfil_ray.agents.agent import Agent
from mrfil_ray.algorithms.migration import upgraded
from mrfil_ray.algorithms.ray_private import publish_weights
from mrfil_ray.data.decisions import Decisions
from mrfil_ray.data.episodes import Episodes
from mrfil_ray.nets.arrays import Arrays, load_arrays, to_arrays
from mrfil_ray.nets.compute import computing, stream
from mrfil_ray.nets.metrics import Metrics, Progress
from mrfil_ray.policies.load import open_onnx
from mrfil_ray.runs.distillation import distil
from mrfil_ray.runs.sources import LAST_FILE, REUSED
from mrfil_ray.settings import RunSettings


class AgentLearner(TorchLearner):
    config: Any
    agent: Agent

    @contextmanager
    def computing(self, *place: int | str) -> Iterator[None]:
        settings = self.config.plan.settings
        seed = stream(settings.seed, *place)
        with computing(seed, settings.threads, settings.bfloat16, settings.graphs):
            yield
        publish_weights(self)

    def build(self) -> None:
        with self.computing("module"):
            super().build()
        self.policy_module: Any = self.module[DEFAULT_MODULE_ID].unwrapped()
        self.start_agent(self.config.plan.settings)

    def configure_optimizers_for_module(self, *args: Any, **kwargs: Any) -> None:
        """The agent has its own."""

    def compute_loss_for_module(self, **kwargs: Any) -> Any:
        raise TypeError("This learner draws its own batches: call `learn`, not `update`.")

    def start_agent(self, settings: RunSettings) -> None:
        self.decisions = Decisions(settings)
        module, demos = self.policy_module, self.decisions.of_demos(self.config.folder.demos())
        with self.computing("agent"), torch.device(self.device):
            if len(demos):
                module.normaliser.fit(demos)
            self.agent = self.config.agent_class(
                settings, module.normaliser, module.exploration.actor, demos
            )
        module.policy.actor = self.agent.exported_actor

    def run_phase(self, name: str, progress: Progress) -> Metrics:
        with self.computing(name):
            return self.agent.phases()[name](progress)

    def remember(self, steps: Episodes) -> None:
        if len(steps):
            self.agent.remember(steps)

    def learn(self, steps: Episodes, so_far: int, earned: int) -> Metrics:
        """With the updates that `earned` steps call for."""
        with self.computing("learn", so_far):
            self.remember(steps)
            return self.agent.learn(earned)

    def reuse(self, steps: Episodes, decisions: Episodes, progress: Progress) -> Metrics:
        """Make the updates that the earlier steps have earned, and take on the earlier policy.

        That comes two thirds of the way through, as models that have just begun would spoil it.
        """
        folder, size = self.config.folder, self.config.plan.settings.round_steps
        teacher, metrics = folder.path / REUSED / LAST_FILE, Metrics()
        rounds = range(0, len(steps), size)
        handover = rounds[len(rounds) * 2 // 3]
        with self.computing(REUSED):
            self.remember(decisions)
            for done in rounds:
                progress(done / len(steps))
                if done == handover and teacher.exists() and self.agent.normaliser.fitted:
                    policy, seen = open_onnx(teacher), (steps, folder.demos())
                    metrics |= distil(self.agent, policy, seen, lambda _: progress(2 / 3))
                metrics |= self.agent.learn(min(size, len(steps) - done))
        return metrics

    def arrays(self) -> Arrays:
        return to_arrays(self.agent)

    def restore(self, state: Arrays) -> None:
        """A fresh agent with a checkpoint's arrays. It has yet to remember its real steps."""
        settings, state = upgraded(self.config.plan.settings, state)
        self.start_agent(settings)
        load_arrays(self.agent, state)
