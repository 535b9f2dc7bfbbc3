"""DAgger as an RLlib algorithm. The expert labels each step inside the env runner."""

import numpy as np

from mrfil_ray.algorithms.base import ImitationAlgorithm
from mrfil_ray.algorithms.config import ImitationConfig
from mrfil_ray.algorithms.runner import Order
from mrfil_ray.learning import dagger


class DAggerConfig(ImitationConfig):
    algo = "dagger"
    agent_class = dagger.DAgger


class DAgger(ImitationAlgorithm):
    config_class = DAggerConfig

    def order(self, order: Order) -> Order:
        span = self.learner.agent.settings.beta_steps
        beta = max(1 - self.state.env_steps / span, 0) if span else 0
        self.report({"beta": beta})
        return order._replace(expert_share=beta)

    def signal(self, rows: np.ndarray) -> np.ndarray:
        return rows["label"]
