"""Meta-World's tasks as `mrfil_ray.tasks.arms:MetaWorld-v0`. They need the `arms` extra."""

from typing import Any

import gymnasium as gym
import numpy as np


class MetaWorld(gym.Env[np.ndarray, np.ndarray]):
    """Objects and goals are placed anew in every episode. Success ends it, and returns 1."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (39,), np.float64)
    action_space = gym.spaces.Box(-1, 1, (4,))
    metadata = {"render_modes": ["rgb_array"], "render_fps": 80}

    def __init__(self, name: str, render_mode: str | None = None) -> None:
        from metaworld.env_dict import ALL_V3_ENVIRONMENTS

        self.render_mode = render_mode
        self.task = task = ALL_V3_ENVIRONMENTS[f"{name}-v3"](
            render_mode=render_mode, camera_name="corner"
        )
        # Meta-World's own wrappers cycle through 50 placements, and hide the goal without one.
        task._partially_observable = task._freeze_rand_vec = False
        task._set_task_called = task.seeded_rand_vec = True
        vars(task).pop("sawyer_observation_space", None)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        if seed is not None:
            self.task.seed(seed)
        return self.task.reset()

    def step(self, action: np.ndarray) -> Any:
        observation, *_, info = self.task.step(action)
        won = bool(info["success"])
        return observation, float(won), won, False, {"is_success": won}

    def render(self) -> Any:
        return np.rot90(self.task.render(), 2)  # That camera hangs upside down.

    def close(self) -> None:
        self.task.close()


gym.register("MetaWorld-v0", f"{__name__}:MetaWorld", max_episode_steps=200)
