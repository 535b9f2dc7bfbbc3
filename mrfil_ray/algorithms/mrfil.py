"""MRFIL as an RLlib algorithm: the shared loop, with the reward-model actor beside it."""

from dataclasses import replace
from typing import Any

import numpy as np
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from mrfil_ray.agents.mrfil.agent import make_mrfil
from mrfil_ray.agents.mrfil.settings import MRFILSettings
from mrfil_ray.algorithms.base import ImitationAlgorithm
from mrfil_ray.algorithms.config import ImitationConfig
from mrfil_ray.algorithms.reward_actor import RewardModel
from mrfil_ray.data.episodes import Episodes
from mrfil_ray.errors import RunError
from mrfil_ray.nets.arrays import load_arrays, to_arrays
from mrfil_ray.nets.metrics import Metrics

REWARD = "reward"
LEVELS = np.linspace(0.025, 0.975, 20)
"""The quantiles of the variance that summary.json keeps."""


class MRFILConfig(ImitationConfig):
    """`imitation(algo="mrfil-paper")` picks the paper's preset."""

    algo = "mrfil"
    agent_class = staticmethod(make_mrfil)


class MRFIL(ImitationAlgorithm):
    config_class = MRFILConfig
    settings: MRFILSettings

    def start_helpers(self) -> None:
        self.start_reward_actor()
        self.exits.callback(lambda: ray.kill(self.reward_actor))
        # The fit goes on beside cloning and m0. After a resume it only reads its earlier result.
        self.fitting = self.reward_actor.fit.remote()
        self.variances = np.zeros(0)

    def start_reward_actor(self) -> None:
        """On this node, within the trial's own share of the CPUs."""
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        actor: Any = ray.remote(num_cpus=0)(RewardModel).options(scheduling_strategy=here)
        env_spec, demos = self.plan.env_spec, self.folder.demos_folder()
        self.folder.demos()  # Brings a copy of an earlier format up to date, for the actor to open.
        self.reward_actor = actor.remote(
            self.settings, env_spec.states, env_spec.low, env_spec.high, demos
        )

    def phases(self) -> list[str]:
        *before, mbsr = super().phases()
        return [*before, REWARD, mbsr]

    def run_phase(self, name: str) -> Metrics:
        if name != REWARD:
            metrics = super().run_phase(name)
            corollary = {
                k.removeprefix("corollary_"): v for k, v in metrics.items() if "corollary_" in k
            }
            self.state.notes |= {"corollary": corollary} if corollary else {}
            return metrics
        try:
            frozen = ray.get(self.fitting)
        except ray.exceptions.RayActorError:
            self.start_reward_actor()
            frozen = ray.get(self.reward_actor.fit.remote())
        load_arrays(self.learner.agent.ensemble, frozen)
        threshold = float(frozen["threshold"])
        expert = np.quantile(frozen["held_out"], LEVELS).tolist()
        self.state.notes["variance"] = {"threshold": threshold, "expert": expert}
        return {"threshold": threshold, "variance_expert": float(np.median(expert))}

    def restored(self) -> None:
        if REWARD in self.state.phases:
            self.reward_actor.load.remote(to_arrays(self.learner.agent.ensemble))

    def rewarded(self, steps: Episodes) -> Episodes:
        try:
            rewards, variance = ray.get(self.reward_actor.score.remote(steps))
        except ray.exceptions.RayActorError:  # The learner's frozen copy is all that it held.
            self.start_reward_actor()
            self.restored()
            rewards, variance = ray.get(self.reward_actor.score.remote(steps))
        self.variances = np.concatenate([self.variances, variance])[-2000:]
        self.state.notes["variance"]["learner"] = np.quantile(self.variances, LEVELS).tolist()
        self.report({"variance_learner": float(np.median(variance))})
        own = steps.rewards if self.settings.task_reward else None
        if own is not None and not np.isfinite(own).all():
            raise RunError("The environment's reward is no finite number, and task_reward adds it.")
        return replace(steps, rewards=rewards, task_rewards=own)
