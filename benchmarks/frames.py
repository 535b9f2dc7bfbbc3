"""What cameras cost: a large recording's memory, a long run's, and the policy's time per step.

python benchmarks/frames.py [--episodes N]
"""

import os
import tempfile
import timeit
from pathlib import Path

import gymnasium as gym
import h5py
import numpy as np
import typer
from measure import MRFIL, measure

from mrfil_ray import TrainedPolicy

LENGTH, FILMED = 300, 10
"""Further episodes link to the frames of the first few, which spares the disk and no reading."""


class Spot(gym.Env):
    """A hand heads for a spot that only the cameras show."""

    action_space = gym.spaces.Box(-1, 1, (2,))

    def __init__(self, height, width, cameras):
        self.shape, self.cameras = (height, width, 3), [f"view{i}" for i in range(cameras)]
        views = dict.fromkeys(self.cameras, gym.spaces.Box(0, 255, self.shape, np.uint8))
        self.observation_space = gym.spaces.Dict(views | {"hand": gym.spaces.Box(0, 1, (2,))})

    def observe(self):
        frame, half = np.full(self.shape, 90, np.uint8), self.shape[0] // 32
        for place, colour in ((self.spot, (0, 255, 0)), (self.hand, (255, 0, 0))):
            y, x = (place * self.shape[:2]).astype(int)
            frame[max(y - half, 0) : y + half, max(x - half, 0) : x + half] = colour
        return dict.fromkeys(self.cameras, frame) | {"hand": np.float32(self.hand)}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.hand, self.spot = self.np_random.uniform(0.1, 0.9, (2, 2))
        return self.observe(), {}

    def step(self, action):
        self.hand = (self.hand + 0.005 * action).clip(0, 1)
        return self.observe(), 0.0, False, False, {}


gym.register("Spot-v0", Spot, max_episode_steps=LENGTH)


def record(path: Path, env: Spot, episodes: int) -> None:
    """As robomimic lays it out."""
    rng = np.random.default_rng(0)
    with h5py.File(path, "w") as file:
        for number in range(episodes):
            group = file.create_group(f"data/demo_{number}")
            if number >= FILMED:
                earlier = file[f"data/demo_{number % FILMED}"]
                group.update({f"obs/{name}": earlier["obs"][name] for name in env.cameras})
                for name in ("obs/hand", "actions"):
                    group[name] = earlier[name][:] * rng.uniform(0.999, 1, (LENGTH, 2))
                continue
            seen, actions = [env.reset(seed=number)[0]], []
            for _ in range(LENGTH):
                actions.append((3 * (env.spot - env.hand)).clip(-1, 1))
                seen.append(env.step(actions[-1])[0])
            group["actions"] = actions
            for name in seen[0]:
                values = np.array([each[name] for each in seen[:-1]])
                chunks = (1, *values.shape[1:]) if name in env.cameras else None
                group.create_dataset(f"obs/{name}", data=values, chunks=chunks, compression="lzf")


def train(out: Path, demos: Path, sizes: dict[str, int], *options: object) -> None:
    given = [word for name, size in sizes.items() for word in ("--env-arg", f"{name}={size}")]
    given += ["--env", "frames:Spot-v0", "--demos", demos, "--eval-episodes", 0, "--out", out]
    cost = measure([*MRFIL, "train", *given, *options])
    disk = sum(path.stat().st_size for path in out.rglob("*")) / 1e9
    policy, seen = TrainedPolicy(out), Spot(**sizes).reset(seed=0)[0]
    step = min(timeit.repeat(lambda: policy.act(seen), number=100)) * 10
    print(f"{out.name}: {cost.wall_s:.0f} s, {cost.peak_gb:.2f} GB of memory, ", end="")
    print(f"{disk:.2f} GB of disk, and {step:.1f} ms a step of the policy", flush=True)


def main(episodes: int = 200) -> None:
    os.environ["PYTHONPATH"] = str(Path(__file__).parent)
    with tempfile.TemporaryDirectory() as scratch:
        demos, small = Path(scratch, "demos.hdf5"), {"height": 96, "width": 96, "cameras": 1}
        record(demos, Spot(**small), FILMED)
        # Memory follows the steps and not the updates, so few are made.
        few = ["--set=updates_per_step=0.01", "--set=model_updates_per_step=0.01"]
        few += ["--set=round_steps=250"]
        for steps in (10_000, 100_000):
            train(Path(scratch, f"{steps} steps"), demos, small, "--steps", steps, *few)
        large = {"height": 480, "width": 640, "cameras": 2}
        record(demos, Spot(**large), episodes)
        train(Path(scratch, "large clone"), demos, large, "--algo", "bc")


if __name__ == "__main__":
    typer.run(main)
