"""Small rigs with scripted demonstrators, and ways in which a logger spoils their recordings."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box

from mrfil_ray.data import load_demos
from mrfil_ray.data.record import episodes, gather
from mrfil_ray.envs import FlatEnv


class Reach(gym.Env):
    """Observes a position, a goal and `extra`. The action is a velocity."""

    observation_space, action_space = Box(-np.inf, np.inf, (5,)), Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        (self.at, self.goal), self.extra = self.np_random.uniform(-0.9, 0.9, (2, 2)), 0.0
        self.begin()
        return self.observe(), {}

    def begin(self):
        pass

    def observe(self):
        return np.r_[self.at, self.goal, self.extra]

    def move(self, action):
        self.at = self.at + 0.1 * action[:2]

    def step(self, action):
        self.move(action)
        return self.observe(), 0.0, bool(np.linalg.norm(self.at - self.goal) < 0.05), False, {}

    def expert(self):
        return np.clip(2.5 * (self.goal - self.at), -1, 1)


class Servo(Reach):
    """The action is a target position, which is followed a step late and with momentum."""

    def begin(self):
        self.velocity, self.pending = np.zeros(2), self.at

    def move(self, action):
        self.velocity = 0.6 * self.velocity + 0.12 * (self.pending - self.at)
        self.at, self.pending = self.at + self.velocity, action

    def expert(self):
        return self.at + np.clip(0.3 * (self.goal - self.at), -0.15, 0.15)


class Tracker(Servo):
    """Its goal circles, and the demonstrator's action is rightly a copy of that."""

    def move(self, action):
        super().move(action)
        self.goal = self.goal + 0.1 * self.goal[::-1] * [-1, 1]

    def expert(self):
        return self.goal


class Flicker(Reach):
    """An unused joint's encoder flickers by one tick."""

    def observe(self):
        return np.r_[self.at, self.goal, 0.5 + 0.0015 * (self.np_random.random() < 0.3)]


class Laden(Reach):
    """Picks up a load after a few steps towards the goal, and is then much slower."""

    def begin(self):
        self.load = self.at + 0.2 * self.expert()

    def move(self, action):
        super().move(action * (0.4 if self.extra else 1))
        self.extra = float(self.extra or np.linalg.norm(self.at - self.load) < 0.03)


class Gripper(Reach):
    """A third action drives the jaws between their stops. They open and close along the way."""

    action_space = Box(-1, 1, (3,))

    def move(self, action):
        super().move(action)
        self.extra = np.clip(self.extra + 0.15 * action[2], -0.5, 0.5)

    def expert(self):
        return np.r_[super().expert(), 1 if np.linalg.norm(self.at - self.goal) > 0.3 else -1]


class Trigger(Gripper):
    """A third action above 0 ends the episode."""

    def step(self, action):
        Reach.move(self, action)
        return self.observe(), 0.0, bool(action[2] > 0), False, {}

    def expert(self):
        return np.r_[Reach.expert(self), 1 if np.linalg.norm(self.at - self.goal) < 0.05 else -1]


class Gate(Reach):
    """The demonstrator waits for a light."""

    def begin(self):
        self.wait = self.np_random.integers(5, 15)

    def move(self, action):
        super().move(action)
        self.wait -= 1
        self.extra = float(self.wait <= 0)

    def expert(self):
        return super().expert() * (self.wait <= 0)


class Countdown(Gate):
    """The same, with a clock in place of the light."""

    def observe(self):
        return np.r_[self.at, self.goal, self.wait]


def rig(kind):
    return FlatEnv(kind(), 60, None)


def shown(kind, count=12, manner=lambda action, t: action):
    env = rig(kind)
    return gather(episodes(env, lambda _, t: manner(env.unwrapped.expert(), t), count, seed=0))


def observing(demos, change):
    both = {name: change(getattr(demos, name)) for name in ("observations", "next_observations")}
    return replace(demos, **both)


def acting(demos, change):
    return replace(demos, actions=change(demos.actions).astype(np.float32))


def relogged(demos, change):
    """`change` takes and returns one episode's T + 1 observations and T actions."""
    parts = (
        change(
            np.vstack([demos.observations[a:b], demos.next_observations[b - 1]]), demos.actions[a:b]
        )
        for a, b in zip(demos.starts, demos.ends, strict=True)
    )
    return load_demos([{"observations": seen, "actions": actions} for seen, actions in parts])


def a_row_late(demos):
    return relogged(demos, lambda seen, actions: (seen, np.vstack([0 * actions[0], actions[:-1]])))


def at_half_rate(demos):
    return relogged(demos, lambda seen, actions: (seen[::2], actions[:-1:2]))


def zero_or_one(demos):
    return acting(demos, lambda actions: np.c_[actions[:, :2], actions[:, 2] > 0])
