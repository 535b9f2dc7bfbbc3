"""Scripted operators of the arm tasks. They need the `arms` extra."""

import warnings
from itertools import islice

import numpy as np
from metaworld.policies import ENV_POLICY_MAP

from mrfil_ray.data import Demonstrations
from mrfil_ray.data.record import episodes, gather
from mrfil_ray.envs import EnvRecipe, FlatEnv
from mrfil_ray.policies.load import Policy

METAWORLD = "mrfil_ray.tasks.arms:MetaWorld-v0"
FETCH = "gymnasium_robotics:FetchPickAndPlace-v4"
CAMERA = "mrfil_ray.tasks.arms:MetaWorldCamera-v0"


def script(name: str) -> Policy:
    """Meta-World's own, within the bounds."""
    own = ENV_POLICY_MAP[f"{name}-v3"]()
    warnings.filterwarnings("ignore", module="metaworld")  # It warns of each clipped action.
    return lambda observation, step: own.get_action(observation.astype(float)).clip(-1, 1)


def fetch_script(observation: np.ndarray, step: int) -> np.ndarray:
    """Hover over the block, go down, grasp it, and carry it to the goal."""
    goal, block, to_block = observation[3:6], observation[9:12], observation[12:15]
    distance, opening = np.linalg.norm(to_block), observation[15] + observation[16]
    if distance < 0.025 and opening < 0.06:
        return np.r_[8 * (goal - block), -1]
    if distance < 0.015:
        return np.r_[8 * to_block, -1]
    hover = 0.06 * (np.linalg.norm(to_block[:2]) > 0.015)
    return np.r_[8 * (to_block + np.array([0, 0, hover])), 1]


class Sloppy:
    """A script that pauses about every 50 steps, drifts, and varies its speed by half."""

    def __init__(self, policy: Policy, seed: int) -> None:
        self.policy, self.rng = policy, np.random.default_rng(seed)

    def __call__(self, observation: np.ndarray, step: int) -> np.ndarray:
        if step == 0:
            self.wander, self.pause = self.rng.normal(size=4), 0
        self.wander = 0.9 * self.wander + np.sqrt(1 - 0.9**2) * self.rng.normal(size=4)
        if self.pause:
            self.pause -= 1
            return np.r_[0, 0, 0, self.grip]
        if self.rng.random() < 0.02:
            self.pause = int(self.rng.integers(4, 13))
        *move, self.grip = self.policy(observation, step)
        speed = np.clip(0.8 + 0.25 * self.wander[3], 0.4, 1.2)
        return np.r_[speed * np.array(move) + 0.15 * self.wander[:3], self.grip].clip(-1, 1)


def all_seeing(operator: Policy, env: FlatEnv) -> Policy:
    """A script needs the state that a camera's observations leave out."""
    return lambda observation, step: operator(env.unwrapped.state, step)


def successes(recipe: EnvRecipe, operator: Policy, count: int, tries: int) -> Demonstrations:
    """Only successes are kept, as a demonstrator would."""
    with recipe.make() as env:
        operator = all_seeing(operator, env) if env.env_spec.cameras else operator
        kept = (each for each in episodes(env, operator, tries, seed=0) if each["success"])
        return gather(list(islice(kept, count)))
