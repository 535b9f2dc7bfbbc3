"""Tiny environments with known answers, and their experts."""

import ctypes
import os
import signal
import sys
import time
from collections import OrderedDict

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple


class Tightrope(gym.Env):
    """Follow a sine wave that pushes away. The expert starts on it and never shows a recovery.

    The other arguments make it misbehave, or write a letter per event to the file `ledger`.
    """

    observation_space = Box(-np.inf, np.inf, (3,), np.float64)
    action_space = Box(2.0, 6.0, (1,), np.float32)

    metadata = {"render_modes": ["rgb_array"], "render_fps": 20}

    def __init__(
        self,
        wobble=0.05,
        sign=1,
        ledger=None,
        nan_at=None,
        raise_at=None,
        kill_at=None,
        exit_at=None,
        hang_at=None,
        deaf=False,
        most=6.0,
        label=None,
        render_mode=None,
    ):
        self.wobble, self.sign, self.ledger = wobble, sign, ledger
        self.nan_at, self.raise_at, self.kill_at = nan_at, raise_at, kill_at
        self.exit_at, self.hang_at, self.deaf = exit_at, hang_at, deaf
        self.action_space = Box(2.0, most, (1,), np.float32)
        assert label is None or isinstance(label, str)
        self.steps = 0
        self.write("o")

    def write(self, letter):
        if self.ledger:
            with open(self.ledger, "a") as file:
                file.write(letter)

    def observe(self):
        return np.array([self.x, np.sin(self.phase), np.cos(self.phase)])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.phase = self.np_random.uniform(0, 2 * np.pi)
        self.x = np.sin(self.phase) + self.wobble * self.np_random.uniform(-1, 1)
        return self.observe(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.steps += 1
        self.write("s")
        if self.steps == self.raise_at:
            raise ConnectionResetError("the motor is offline")
        if self.steps == self.exit_at:
            sys.exit()
        if self.steps == self.hang_at:
            self.hang()
        if self.kill_at and os.path.getsize(self.ledger) == self.kill_at:
            os.kill(os.getpid(), signal.SIGKILL)
        self.x += 0.2 * (self.x - np.sin(self.phase)) + 0.2 * (action[0] - 4)
        self.phase += 0.2
        fell = abs(self.x - np.sin(self.phase)) > 1
        seen = self.observe() * (np.nan if self.steps == self.nan_at else 1)
        return seen, np.multiply(self.sign, not fell), bool(fell), False, {}

    def hang(self):
        """If deaf, as a driver in C does: Python gets to run no signal handler."""
        if self.deaf:
            libc, mutex = ctypes.CDLL(None), ctypes.create_string_buffer(64)
            libc.pthread_mutex_lock(mutex)
            libc.pthread_mutex_lock(mutex)
        time.sleep(1000)

    def render(self):
        return np.full((16, 16, 3), 128 + 50 * self.x, np.uint8)

    def close(self):
        self.write("c")


def walk(observation):
    x, sin, cos = observation
    ahead = np.sin(np.arctan2(sin, cos) + 0.2)
    return [4 + np.clip((ahead - sin - 0.7 * (x - sin)) / 0.2, -2, 2)]


class Dock(gym.Env):
    """Steer to the origin, which ends the episode. The return is 1 for getting there."""

    observation_space = Box(-2, 2, (2,), np.float32)
    action_space = Box(np.float32([-1, -3]), np.float32([2, 1]))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        angle = self.np_random.uniform(0, np.pi / 2)
        self.at = self.np_random.uniform(1, 1.5) * np.array([np.cos(angle), np.sin(angle)])
        return self.observe(), {}

    def observe(self):
        return self.at.astype(np.float32)

    def step(self, action):
        self.at = (self.at + 0.1 * action).clip(-2, 2)
        docked = bool(np.linalg.norm(self.at) < 0.1)
        return self.observe(), float(docked), docked, False, {}


def dock(observation):
    """Slows down as it nears, so that loitering just outside looks much like it."""
    return np.clip(-1.5 * observation, -0.9, 0.9)


class WalledDock(Dock):
    """Hitting a wall terminates too. `tells` is "outcome", "reward" or "nothing"."""

    def __init__(self, tells="outcome", ledger=None):
        self.tells, self.ledger = tells, ledger
        self.write("o")

    write, close = Tightrope.write, Tightrope.close

    def step(self, action):
        self.write("s")
        seen, reward, docked, _, _ = super().step(action)
        info = {"is_success": docked} if self.tells == "outcome" else {}
        crashed = np.abs(self.at).max() >= 2
        return seen, reward if self.tells == "reward" else 0, docked or crashed, False, info


class Rig(WalledDock):
    """Logs a line per call to `log`: the call, the process and the time.

    `faults` maps a step's number, counted over all processes, to "raise", "hang" or "die". With
    `helped`, a scripted operator takes over from that step of each episode on.
    """

    def __init__(self, log=None, faults=None, helped=None):
        self.log, self.faults, self.helped, self.tells = log, faults or {}, helped, "outcome"
        self.write("o")

    def write(self, letter):
        if self.log:
            with open(self.log, "a") as file:
                file.write(f"{letter} {os.getpid()} {time.monotonic()}\n")

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return super().reset(seed=seed)

    def step(self, action):
        info = {}
        if self.helped is not None and self.t >= self.helped:
            action = info["intervene_action"] = dock(self.at)
        self.t += 1
        *result, told = super().step(action)
        if self.faults:
            with open(self.log) as file:
                fault = self.faults.get(str(file.read().count("s")))
            if fault == "raise":
                raise ConnectionResetError("the motor is offline")
            if fault == "die":
                os.kill(os.getpid(), signal.SIGKILL)
            if fault == "hang":
                self.deaf = True
                Tightrope.hang(self)
        return *result, told | info


class AwkwardDock(Dock):
    """Dict observations in float64 on very different scales, with a constant, and no reward."""

    observation_space = Dict(
        OrderedDict(
            y=Box(-np.inf, np.inf, (1,), np.float64),
            x=Box(-np.inf, np.inf, (1,), np.float64),
            battery=Box(-np.inf, np.inf, (1,), np.float64),
        )
    )
    action_space = Box(np.array([-1.0, -3.0]), np.array([2.0, 1.0]), dtype=np.float64)

    def observe(self):
        return {"y": self.at[1:] * 1e-5, "x": self.at[:1] * 1e4 + 5e4, "battery": np.array([12.0])}

    def step(self, action):
        seen, _, docked, _, _ = super().step(action)
        return seen, None, docked, False, {}


def awkward_dock(observation):
    return dock(np.array([(observation["x"][0] - 5e4) / 1e4, observation["y"][0] / 1e-5]))


class Chase(gym.Env):
    """Five steps to bring a point onto a target. The return is minus their mean distance."""

    observation_space = Box(-np.inf, np.inf, (2,), np.float32)
    action_space = Box(-1, 1, (1,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.t = np.float32([0, self.np_random.uniform(-1, 1)]), 0
        return self.state.copy(), {}

    def step(self, action):
        self.state[0] += 0.4 * action[0]
        self.t += 1
        left = abs(float(self.state[0] - self.state[1]))
        return self.state.copy(), -left / 5, False, self.t == 5, {}


def chase(observation):
    return [np.clip(1.5 * (observation[1] - observation[0]), -1, 1)]


class Table(gym.Env):
    """Bring a red hand to a green thing, which only the camera shows."""

    action_space = Box(-1, 1, (2,))

    def __init__(self, bare=False, shift=0):
        self.bare, self.shift, camera = bare, shift, Box(0, 255, (32, 32, 3), np.uint8)
        parts = {"top/camera": camera, "hand": Box(0, 32, (2,), np.float64)}
        self.observation_space = Box(0, 255, (3, 32, 32), np.uint8) if bare else Dict(parts)

    def observe(self):
        y, x = np.mgrid[:32, :32]
        frame = np.stack([2 * y + 20, 60 * ((x + self.shift) // 8 % 2), 0 * x + 120], 2)
        for place, colour in ((self.thing, (0, 255, 0)), (self.hand, (255, 0, 0))):
            cover = (2.5 - np.hypot(x - place[0], y - place[1])).clip(0, 1)[..., None]
            frame = frame + cover * (colour - frame)
        frame = frame.astype(np.uint8)
        return frame.transpose(2, 0, 1) if self.bare else {"top/camera": frame, "hand": self.hand}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.hand, self.thing = np.array([16.0, 3.0]), self.np_random.uniform([5, 18], [27, 28])
        return self.observe(), {}

    def step(self, action):
        self.hand = (self.hand + action).clip(0, 31)
        won = bool(np.linalg.norm(self.hand - self.thing) < 3)
        return self.observe(), float(won), won, False, {"is_success": won}


def fetch(observation):
    frame = observation["top/camera"] if isinstance(observation, dict) else observation.T
    frame = frame if isinstance(observation, dict) else frame.swapaxes(0, 1)
    hand, thing = (np.argwhere(frame[..., i] > 200).mean(0)[::-1] for i in (0, 1))
    return (thing - hand) / np.abs(thing - hand).max()


class Panel(gym.Env):
    """Copy what is shown onto controls of every kind."""

    observation_space = Tuple([Discrete(3, start=1), Box(-1, 1, (2,))])
    action_space = Dict(
        dial=Box(-1, 1, (1,)),
        gear=Discrete(3, start=-1),
        keys=Tuple([MultiBinary(2), MultiDiscrete([2, 3], start=[5, 0])]),
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shown = int(self.np_random.integers(1, 4)), self.np_random.uniform(-1, 1, 2)
        return self.shown, {}

    def step(self, action):
        assert self.action_space.contains(action)
        wanted = operate(self.shown)
        own, wanted = (np.r_[a["dial"], a["gear"], *a["keys"]] for a in (action, wanted))
        return self.reset()[0], float(np.mean(np.abs(own - wanted) < 0.25)), False, False, {}


def operate(observation):
    lamp, (x, y) = observation
    return {"keys": ([x > 0, y > 0], [5 + (x > y), 3 - lamp]), "gear": lamp - 2, "dial": [x / 2]}


class Spaces(gym.Env):
    def __init__(self, kind):
        vector = Box(-1, 1, (2,))
        self.observation_space, self.action_space = {
            "unbounded": (vector, Box(-np.inf, np.inf, (1,))),
            "image": (Box(0, 1, (8, 8, 3)), vector),
        }[kind]


for made, limit in {
    Tightrope: 100,
    Dock: 60,
    WalledDock: 60,
    Rig: 60,
    AwkwardDock: None,
    Chase: 5,
    Table: 40,
    Panel: 50,
    Spaces: None,
}.items():
    gym.register(f"{made.__name__}-v0", made, max_episode_steps=limit)
