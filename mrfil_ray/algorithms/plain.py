"""The methods that need nothing of RLlib beyond the shared loop."""

from mrfil_ray.agents.bc import agent as bc
from mrfil_ray.agents.mobile import agent as mobile
from mrfil_ray.agents.sac import expert
from mrfil_ray.agents.sam import agent as sam
from mrfil_ray.algorithms.base import ImitationAlgorithm
from mrfil_ray.algorithms.config import ImitationConfig
from mrfil_ray.data.episodes import Episodes


class BCConfig(ImitationConfig):
    algo = "bc"
    agent_class = bc.BC


class BC(ImitationAlgorithm):
    """Behaviour cloning."""

    config_class = BCConfig


class SAMConfig(ImitationConfig):
    """`imitation(algo="sam-bc")` starts from BC and adds the supervised term."""

    algo = "sam"
    agent_class = sam.SAM


class SAM(ImitationAlgorithm):
    """Off-policy GAIL."""

    config_class = SAMConfig


class MobILEConfig(ImitationConfig):
    algo = "mobile"
    agent_class = mobile.MobILE


class MobILE(ImitationAlgorithm):
    """Model-based imitation from observations alone."""

    config_class = MobILEConfig


class SACExpertConfig(ImitationConfig):
    algo = "sac"
    agent_class = expert.Expert


class SACExpert(ImitationAlgorithm):
    """SAC on the environment's reward: the one method that sees it."""

    config_class = SACExpertConfig

    def rewarded(self, steps: Episodes) -> Episodes:
        return steps
