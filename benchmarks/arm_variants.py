"""Meta-World's tasks made harder, as `arm_variants:NAME-v0`. They need the `arms` extra."""

import gymnasium as gym
import numpy as np
from operators import script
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


class Helped(MetaWorld):
    """The task's script takes over for ten steps, after three in a row far from its own."""

    def __init__(self, name):
        super().__init__(name)
        self.script = script(name)

    def reset(self, *, seed=None, options=None):
        self.astray = self.held = 0
        self.seen, info = super().reset(seed=seed)
        return self.seen, info

    def step(self, action):
        wanted = self.script(self.seen, 0)
        self.astray = self.astray + 1 if np.linalg.norm(action - wanted) > 0.8 else 0
        self.held = 10 if self.astray >= 3 and not self.held else max(self.held - 1, 0)
        self.seen, *rest, info = super().step(wanted if self.held else action)
        return self.seen, *rest, info | {"intervene_action": wanted if self.held else None}


for kind in (Untold, Reframed, Helped):
    gym.register(f"{kind.__name__}-v0", kind, max_episode_steps=200)
