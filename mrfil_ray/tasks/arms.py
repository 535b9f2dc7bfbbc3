"""Meta-World's tasks as `mrfil_ray.tasks.arms:MetaWorld-v0`. They need the `arms` extra."""

from typing import Any

import gymnasium as gym
import mujoco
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


class MetaWorldCamera(MetaWorld):
    """It shows one camera, and the hand's place and opening. No object or goal is measured."""

    def __init__(self, name: str, size: int = 96, render_mode: str | None = None) -> None:
        from mujoco.egl import GLContext  # mujoco.Renderer would need MUJOCO_GL set beforehand.

        super().__init__(name, render_mode)
        self.observation_space = gym.spaces.Dict(  # type: ignore[assignment]
            camera=gym.spaces.Box(0, 255, (size, size, 3), np.uint8),
            hand=gym.spaces.Box(-np.inf, np.inf, (4,), np.float64),
        )
        self.view, model = mujoco.MjvCamera(), self.task.model
        self.view.lookat, self.view.distance = (0, 0.7, 0.08), 0.85
        self.view.azimuth, self.view.elevation = -130, -40
        self.scene, self.port = mujoco.MjvScene(model, 1000), mujoco.MjrRect(0, 0, size, size)
        # Software rendering takes ten times as long with these.
        model.vis.quality.offsamples = 0
        for effect in (mujoco.mjtRndFlag.mjRND_SHADOW, mujoco.mjtRndFlag.mjRND_REFLECTION):
            self.scene.flags[effect] = False
        self.gl = GLContext(size, size)
        self.gl.make_current()
        self.canvas = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_50)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self.canvas)

    def seen(self, state: np.ndarray, *rest: Any) -> Any:
        self.state, frame = state, np.empty((self.port.height, self.port.width, 3), np.uint8)
        shown = mujoco.MjvOption(), None, self.view, mujoco.mjtCatBit.mjCAT_ALL
        mujoco.mjv_updateScene(self.task.model, self.task.data, *shown, self.scene)
        self.gl.make_current()
        mujoco.mjr_render(self.port, self.scene, self.canvas)
        mujoco.mjr_readPixels(frame, None, self.port, self.canvas)
        return {"camera": frame[::-1], "hand": state[:4]}, *rest

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        result = super().reset(seed=seed)
        mujoco.mj_forward(self.task.model, self.task.data)  # Or the last goal would be drawn.
        return self.seen(*result)

    def step(self, action: np.ndarray) -> Any:
        return self.seen(*super().step(action))

    def close(self) -> None:
        self.gl.make_current()
        self.canvas.free()
        self.gl.free()
        super().close()


for kind in ("MetaWorld", "MetaWorldCamera"):
    gym.register(f"{kind}-v0", f"{__name__}:{kind}", max_episode_steps=200)
