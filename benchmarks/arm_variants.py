"""Meta-World's tasks made harder, as `arm_variants:NAME-v0`. They need the `arms` extra."""

import gymnasium as gym
import numpy as np
from scipy.spatial.transform import Rotation

from mrfil_ray.tasks.arms import MetaWorld

CAMERA = Rotation.from_euler("zx", [35, 50], degrees=True)
LENS = np.array([0.5, 0, 0.8])
PLACES = np.array([4, 11, 22, 29, 36])[:, None] + np.arange(3)
"""The columns of the objects' positions, now and a step before, and of the goal."""


class Untold(MetaWorld):
    """It tells no outcome. Its reward is still 1 for a success, and no learner reads that."""

    def step(self, action):
        return *super().step(action)[:4], {}


class Reframed(MetaWorld):
    """Objects and goal are in a tilted camera's frame, in millimetres. The hand is as it was."""

    def reset(self, *, seed=None, options=None):
        self.plain, info = super().reset(seed=seed)
        return self.observe(), info

    def step(self, action):
        self.plain, *rest = super().step(action)
        return self.observe(), *rest

    def observe(self):
        seen = self.plain.copy()
        seen[PLACES] = 1000 * CAMERA.apply(seen[PLACES] - LENS)
        return seen

    @staticmethod
    def in_world(seen):
        plain = seen.astype(float)
        plain[PLACES] = CAMERA.apply(plain[PLACES] / 1000, inverse=True) + LENS
        return plain


for kind in (Untold, Reframed):
    gym.register(f"{kind.__name__}-v0", kind, max_episode_steps=200)
