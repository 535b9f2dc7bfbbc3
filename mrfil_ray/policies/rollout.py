"""Running a policy for whole episodes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mrfil_ray.envs import FlatEnv
from mrfil_ray.policies.load import Policy

EVALUATION_SEED = 2**31
"""Training and recording seed their environments below this, so no start state is shared."""


class Rollout(NamedTuple):
    observations: list[np.ndarray]
    actions: list[np.ndarray]
    rewards: list[float]
    terminated: bool


def rollout(
    env: FlatEnv, policy: Policy, seed: int, after_step: Callable[[], None] | None = None
) -> Rollout:
    observations, actions, rewards = [env.reset(seed=seed)[0]], [], list[float]()
    terminated = truncated = False
    while not (terminated or truncated):
        actions.append(policy(observations[-1], len(rewards)))
        observation, reward, terminated, truncated, _ = env.step(actions[-1])
        observations.append(observation)
        rewards.append(reward)
        if after_step:
            after_step()
    return Rollout(observations, actions, rewards, terminated)


def returns(
    env: FlatEnv, policy: Policy, episodes: int, after_step: Callable[[], None] | None = None
) -> list[float]:
    """Of evaluation episodes, which start from the same states every time."""
    seeds = range(EVALUATION_SEED, EVALUATION_SEED + episodes)
    return [sum(rollout(env, policy, seed, after_step).rewards) for seed in seeds]


@dataclass(frozen=True)
class Reference:
    expert_return: float | None
    random_return: float | None

    def score(self, value: float | None) -> float | None:
        if value is None or self.expert_return is None or self.random_return is None:
            return None
        return (value - self.random_return) / (self.expert_return - self.random_return)
