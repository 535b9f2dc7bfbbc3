"""Running a policy for whole episodes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mrfil_ray.envs import FlatEnv
from mrfil_ray.policies.load import Policy

EVALUATION_SEED = 2**31
"""Training and recording seed their environments below this, so no start state is shared."""
CHOICE_SEED = EVALUATION_SEED + 2**30
"""Episodes that choose a policy start from here, apart from those that measure it."""


class Rollout(NamedTuple):
    observations: list[np.ndarray]
    actions: list[np.ndarray]
    """Those that were applied."""
    rewards: list[float]
    terminated: bool
    success: bool | None
    """None where the environment told no outcome."""
    first_intervention: int | None = None
    """The number of the first step at which someone else acted."""


def rollout(
    env: FlatEnv, policy: Policy, seed: int, after_step: Callable[[], None] | None = None
) -> Rollout:
    observations, actions, rewards = [env.reset(seed=seed)[0]], [], list[float]()
    terminated = truncated = False
    interventions = []
    while not (terminated or truncated):
        actions.append(policy(observations[-1], len(rewards)))
        observation, reward, terminated, truncated, _ = env.step(actions[-1])
        if env.intervention is not None:
            actions[-1] = env.intervention
            interventions.append(len(rewards))
        observations.append(observation)
        rewards.append(reward)
        if after_step:
            after_step()
    first = min(interventions, default=None)
    return Rollout(observations, actions, rewards, terminated, env.success, first)


def evaluation_seeds(episodes: int) -> range:
    """Evaluation episodes start from the same states every time."""
    return range(EVALUATION_SEED, EVALUATION_SEED + episodes)


@dataclass(frozen=True)
class Reference:
    expert_return: float | None
    random_return: float | None

    def score(self, value: float | None) -> float | None:
        if value is None or self.expert_return is None or self.random_return is None:
            return None
        return (value - self.random_return) / (self.expert_return - self.random_return)
