"""How well a policy does on an arm."""

import numpy as np

from mrfil_ray.envs import FlatEnv
from mrfil_ray.policies.load import Policy
from mrfil_ray.policies.rollout import Rollout, evaluation_seeds, rollout

EPISODES = 50


def result(task: str, played: Rollout) -> float:
    """No person reached PushT's own threshold, and few the door's, so these have their own."""
    if task.startswith("pusht"):
        return max(played.rewards)
    if task == "door":
        return float(max(seen[28] for seen in played.observations) > 1)
    return float(played.rewards[-1] == 1 if played.success is None else played.success)


def mean_result(task: str, env: FlatEnv, policy: Policy) -> float:
    played = (rollout(env, policy, seed) for seed in evaluation_seeds(EPISODES))
    return round(float(np.mean([result(task, each) for each in played])), 3)
