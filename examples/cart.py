"""A cart to be pushed to a mark and stopped there. Importing this registers it as Cart-v0.

`python cart.py` writes demos.csv, as a person with a joystick might have recorded it.
"""

import csv

import gymnasium as gym
import numpy as np


class Cart(gym.Env):
    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float64)  # metres, and per second
    action_space = gym.spaces.Box(-20.0, 30.0, (1,))  # newtons

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = np.array([self.np_random.uniform(-3, -1), 0.0])
        return self.state, {}

    def step(self, action):
        position, speed = self.state
        speed += 0.05 * action[0] / 10
        self.state = np.array([position + 0.05 * speed, speed])
        parked = bool(np.abs(self.state).max() < 0.1)
        return self.state, float(parked), parked, False, {}


gym.register("Cart-v0", Cart, max_episode_steps=200)

if __name__ == "__main__":
    env, rng = gym.make("Cart-v0"), np.random.default_rng(0)
    with open("demos.csv", "w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["take", "position", "speed", "force"])
        for take in range(5):
            state, over = env.reset(seed=take)[0], False
            hesitation = rng.integers(10, 40)
            while not over:
                hesitation -= 1
                force = 0 if hesitation > 0 else np.clip(state @ [-25, -28], -20, 30)
                force = np.float32([force + rng.normal(0, 0.5)])
                table.writerow([take, *state.round(4), force[0].round(2)])
                state, _, parked, timed_out, _ = env.step(force)
                over = parked or timed_out
