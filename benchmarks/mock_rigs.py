"""Small rigs that tell their outcomes, as `mock_rigs:NAME-v0`. Success returns 1."""

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box


class Reach(gym.Env):
    """Observes a point and a goal, which is new in every episode. The action is a velocity."""

    observation_space, action_space = Box(-np.inf, np.inf, (4,), np.float64), Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.point, self.goal = self.np_random.uniform(-0.9, 0.9, (2, 2))
        return self.observe(), {}

    def observe(self):
        return np.r_[self.point, self.goal]

    def step(self, action):
        self.point = self.point + 0.1 * action
        won = bool(np.linalg.norm(self.point - self.goal) < 0.08)
        return self.observe(), float(won), won, False, {"is_success": won}


class Servo(Reach):
    """The action is a target position, which the point follows with a lag."""

    def step(self, action):
        return super().step(5 * np.clip(action - self.point, -0.3, 0.3))


class Parked(Reach):
    """An unused joint's encoder flickers, at another angle than in the demonstrations."""

    observation_space = Box(np.float32([-5] * 4 + [-3.2]), np.float32([5] * 4 + [3.2]))

    def observe(self):
        return np.r_[super().observe(), 0.51 + 0.0015 * (self.np_random.random() < 0.3)]


class Wrist(Reach):
    """The third action is the tool's roll. It must stay near pi, where it wraps."""

    observation_space = Box(-np.inf, np.inf, (5,), np.float64)
    action_space = Box(np.float32([-1, -1, -np.pi]), np.float32([1, 1, np.pi]))

    def reset(self, *, seed=None, options=None):
        self.target = np.pi
        return super().reset(seed=seed)

    def observe(self):
        roll = self.target + self.np_random.normal(0, 0.01)
        return np.r_[super().observe(), (roll + np.pi) % (2 * np.pi) - np.pi]

    def step(self, action):
        self.target = action[2]
        seen, won, over, _, _ = super().step(action[:2])
        upright = bool(np.cos(seen[4]) <= -0.95)
        return seen, won * upright, over or not upright, False, {"is_success": over and upright}


class Arm(gym.Env):
    """A two-joint servo arm under gravity, whose tip must stay on a marker for five steps.

    It has one step of latency at 20 Hz, 12-bit encoders and no velocities. Actions are absolute
    joint targets. Hitting the table terminates too.
    """

    TICK, LOW, HIGH = 2 * np.pi / 4096, np.array([-0.5, 0.0]), np.array([2.2, 2.6])
    observation_space = Box(np.float32([-1, -0.5, -1, -1]), np.float32([3, 3, 1, 1]))
    action_space = Box(np.float32(LOW), np.float32(HIGH))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        rng = self.np_random
        self.angles, self.speeds = np.array([1.6, 2.0]) + rng.normal(0, 0.03, 2), np.zeros(2)
        self.pending, self.held = self.angles.copy(), 0
        self.marker = np.array([rng.uniform(0.25, 0.35), rng.uniform(0.05, 0.2)])
        return self.observe(), {}

    def observe(self):
        return np.float32([*np.round(self.angles / self.TICK) * self.TICK, *self.marker.round(3)])

    def step(self, action):
        target, self.pending = self.pending, np.clip(np.float64(action), self.LOW, self.HIGH)
        for _ in range(10):
            upper, lower = np.cos(self.angles.cumsum())
            gravity = np.array([3.5 * upper + 1.2 * lower, 2 * lower])
            torque = 70 * (target - self.angles) - 10 * self.speeds - gravity
            self.speeds = np.clip(self.speeds + 0.005 * torque, -2.5, 2.5)
            self.angles = np.clip(
                self.angles + 0.005 * self.speeds, self.LOW - 0.1, self.HIGH + 0.1
            )
        links = self.angles.cumsum()
        tip = np.array([np.cos(links), np.sin(links)]) @ [0.25, 0.2]
        self.held = self.held + 1 if np.linalg.norm(tip - self.marker) < 0.015 else 0
        won, crashed = self.held >= 5, bool(tip[1] < 0)
        return self.observe(), float(won), won or crashed, False, {"is_success": won}


for kind in (Reach, Servo, Parked, Wrist):
    gym.register(f"{kind.__name__}-v0", kind, max_episode_steps=60)
gym.register("Arm-v0", Arm, max_episode_steps=120)
