"""The mock arm in real time, as `realtime_arm:RealtimeArm-v0`."""

import time

import gymnasium as gym
from mock_rigs import Arm

PERIOD, HOMING_S = 0.05, 2.0


class RealtimeArm(Arm):
    """`step` sleeps until the next tick. The arm moves on through ticks that its caller misses.

    `log` gets a line per call: its name, and when it began and ended.
    """

    def __init__(self, log):
        self.log = log

    def note(self, call, began):
        self.ticked = time.time()
        with open(self.log, "a") as file:
            file.write(f"{call},{began},{self.ticked}\n")

    def reset(self, *, seed=None, options=None):
        began = time.time()
        time.sleep(HOMING_S)
        result = super().reset(seed=seed)
        self.note("reset", began)
        return result

    def step(self, action):
        began, held = time.time(), self.held
        for _ in range(min(int((began - self.ticked) / PERIOD), 60)):
            super().step(self.pending)
        self.held = min(self.held, held)
        time.sleep(max(self.ticked + PERIOD - time.time(), 0))
        self.note("step", began)
        return super().step(action)


gym.register("RealtimeArm-v0", RealtimeArm, max_episode_steps=120)
