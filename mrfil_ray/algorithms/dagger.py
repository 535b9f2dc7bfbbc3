"""DAgger as an RLlib algorithm. The expert labels each step inside the env runner."""

from mrfil_ray.agents.dagger import agent as dagger
from mrfil_ray.algorithms.base import ImitationAlgorithm
from mrfil_ray.algorithms.config import ImitationConfig
from mrfil_ray.algorithms.runner import SampleRequest


class DAggerConfig(ImitationConfig):
    algo = "dagger"
    agent_class = dagger.DAgger


class DAgger(ImitationAlgorithm):
    config_class = DAggerConfig

    def request(self, request: SampleRequest) -> SampleRequest:
        span = self.learner.agent.settings.beta_steps
        beta = max(1 - self.state.env_steps / span, 0) if span else 0
        self.report({"beta": beta})
        return request._replace(expert_share=beta)
