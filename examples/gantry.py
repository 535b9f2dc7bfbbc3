"""A mock rig: a two-axis gantry that sets a probe on a pad. Importing this registers Gantry-v0.

`python gantry.py FILE COUNT` records that many takes of a scripted operator, as a CSV file.
"""

import csv
import sys
import time
import zlib
from pathlib import Path

import gymnasium as gym
import numpy as np

PERIOD, REACH = 0.05, 0.3  # Seconds per step, and metres from the centre to an end stop.


def scripted_operator(observation):
    return np.clip(4 * (observation[2:] - observation[:2]), -0.3, 0.3)


class Gantry(gym.Env):
    """Like most drivers, it returns from `step` at once, and relies on its caller for the rate.

    With `operator`, the scripted operator takes over for half a second when the probe strays.
    """

    observation_space = gym.spaces.Box(-1, 1, (4,), np.float64)  # The probe and the pad, in metres.
    action_space = gym.spaces.Box(-0.5, 0.5, (2,))  # Metres per second.

    def __init__(self, homing_s=1.0, operator=False):
        self.homing_s, self.operator = homing_s, operator

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        time.sleep(self.homing_s)
        self.probe, self.speed = self.np_random.normal(-0.2, 0.005, 2), np.zeros(2)
        self.pad = self.np_random.uniform(0, 0.2, 2)
        self.nearest, self.held, self.taken_over = np.inf, 0, 0
        return np.r_[self.probe, self.pad], {}

    def step(self, action):
        info = {}
        if self.taken_over:
            action = info["intervene_action"] = scripted_operator(np.r_[self.probe, self.pad])
            self.taken_over -= 1
        self.speed += 0.5 * (action - self.speed)
        self.probe = self.probe + PERIOD * self.speed
        distance = np.linalg.norm(self.probe - self.pad)
        self.nearest = min(self.nearest, distance)
        if self.operator and distance > self.nearest + 0.02:
            self.taken_over, self.nearest = 10, distance
        self.held = self.held + 1 if distance < 0.01 else 0
        placed, at_end_stop = self.held >= 3, bool(np.abs(self.probe).max() > REACH)
        info["is_success"] = placed
        return np.r_[self.probe, self.pad], float(placed), placed or at_end_stop, False, info


gym.register("Gantry-v0", Gantry, max_episode_steps=100)

if __name__ == "__main__":
    path, count = Path(sys.argv[1]), int(sys.argv[2])
    env, rng = gym.make("Gantry-v0", homing_s=0), np.random.default_rng(zlib.crc32(bytes(path)))
    path.parent.mkdir(exist_ok=True)
    with path.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["episode", "obs_0", "obs_1", "obs_2", "obs_3", "action_0", "action_1"])
        for take in range(count):
            seen, over = env.reset(seed=int(rng.integers(2**31)))[0], False
            while not over:
                action = scripted_operator(seen) + rng.normal(0, 0.02, 2)
                table.writerow([take, *seen.round(5), *action.round(4)])
                seen, _, ended, timed_out, _ = env.step(action)
                over = ended or timed_out
