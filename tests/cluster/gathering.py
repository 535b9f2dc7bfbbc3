"""An environment that notes its node and GPU, and waits until `count` trials run at once."""

import json
import os
import time
from pathlib import Path

import gymnasium as gym
import ray
import toy


class Gathering(toy.Tightrope):
    def __init__(self, folder, count):
        super().__init__()
        self.folder, self.count = Path(folder), count

    def step(self, action):
        if not self.steps:
            place = ray.get_runtime_context().get_node_id(), *ray.get_gpu_ids()
            (self.folder / f"{os.getpid()}.place").write_text(json.dumps(place))
            deadline = time.monotonic() + 150
            while len(list(self.folder.glob("*.place"))) < self.count:
                assert time.monotonic() < deadline, "the trials never all ran at once"
                time.sleep(0.2)
        return super().step(action)


gym.register("Rope-v0", Gathering, max_episode_steps=100)
