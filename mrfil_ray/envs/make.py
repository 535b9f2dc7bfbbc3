"""A user's environment behind flat float32 observations and actions."""

import logging
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from mrfil_ray.errors import RunError, UserError

MAX_OBSERVATION = 10_000
DEFAULT_TIME_LIMIT = 1000


@dataclass(frozen=True)
class EnvSpec:
    """An environment's sizes and bounds, flattened."""

    observation_low: np.ndarray
    observation_high: np.ndarray
    low: np.ndarray
    high: np.ndarray
    layout: dict[str, int]
    """The keys of a Dict observation and their sizes, in the order that they are joined."""
    time_limit: int | None

    @property
    def states(self) -> int:
        return len(self.observation_low)


def layout(space: gym.Space[Any], name: str = "") -> dict[str, int]:
    """The leaves of an observation space. One that is not a vector is refused."""
    if isinstance(space, spaces.Dict):
        parts = (layout(part, f"{name}/{key}" if name else key) for key, part in space.items())
        return {key: size for part in parts for key, size in part.items()}
    what = f"The observation '{name}'" if name else "The observation"
    if not isinstance(space, spaces.Box):
        raise UserError(f"{what} is {space}. Only a Box, or a Dict of them, is supported.")
    size = int(np.prod(space.shape))
    if len(space.shape) > 2 or (len(space.shape) == 2 and space.dtype == np.uint8):
        raise UserError(
            f"{what} is an image of shape {space.shape}. Images are not supported: "
            "wrap the environment so that it gives a vector of features."
        )
    if size > MAX_OBSERVATION:
        raise UserError(f"{what} has {size:,} numbers. The limit is {MAX_OBSERVATION:,}.")
    return {name: size}


def env_spec(env: gym.Env[Any, Any]) -> EnvSpec:
    actions = env.action_space
    if not isinstance(actions, spaces.Box) or not np.issubdtype(actions.dtype, np.floating):
        raise UserError(
            f"The action space is {actions}. Discrete actions are not supported: "
            "it must be a Box of floats."
        )
    if not actions.is_bounded():
        raise UserError(
            f"The action space {actions} is unbounded. Give its Box a finite low and high."
        )
    keys = layout(env.observation_space)
    flat = spaces.flatten_space(env.observation_space)
    assert isinstance(flat, spaces.Box)
    return EnvSpec(
        flat.low,
        flat.high,
        actions.low.ravel().astype(np.float32),
        actions.high.ravel().astype(np.float32),
        {} if "" in keys else keys,
        env.spec.max_episode_steps if env.spec else None,
    )


def reported(call: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    try:
        return call(*args, **kwargs)
    except Exception as error:
        raise RunError(f"The environment raised {type(error).__name__}: {error}") from error


class FlatEnv(gym.Wrapper[np.ndarray, np.ndarray, Any, Any]):
    """Flattens, adds state noise, cuts episodes at a time limit, and stops at a NaN."""

    def __init__(
        self, env: gym.Env[Any, Any], limit: int | None, noise: list[float] | None
    ) -> None:
        super().__init__(env)
        self.env_spec = own = env_spec(env)
        self.observation_space = spaces.Box(-np.inf, np.inf, (own.states,), np.float32)
        self.action_space = spaces.Box(own.low, own.high)
        self.limit = limit or own.time_limit or DEFAULT_TIME_LIMIT
        self.guessed_limit = not (limit or own.time_limit)
        self.noise = None if noise is None else np.array(noise, np.float32)
        self.rng, self.elapsed, self.closed = np.random.default_rng(), 0, False

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        if seed is not None:
            self.rng = np.random.default_rng([seed, 1])
        self.elapsed = 0
        observation, info = reported(self.env.reset, seed=seed, options=options)
        return self.observe(observation), info

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if not np.isfinite(action).all():
            raise RunError("The policy gave an action that is NaN or infinite. It was not taken.")
        space: Any = self.env.action_space
        action = action.reshape(space.shape).astype(space.dtype).clip(space.low, space.high)
        observation, reward, terminated, truncated, info = reported(self.env.step, action)
        self.elapsed += 1
        reward = 0.0 if reward is None else np.asarray(reward, float).item()
        if self.elapsed >= self.limit and not (terminated or truncated):
            truncated = True
            if self.guessed_limit:
                self.guessed_limit = False
                logging.getLogger(__name__).warning(
                    f"The environment has no time limit, so episodes are cut at {self.limit:,} "
                    "steps. For another, give --env-arg max_episode_steps=N."
                )
        return self.observe(observation), reward, bool(terminated), bool(truncated), info

    def observe(self, observation: Any) -> np.ndarray:
        if self.env_spec.layout:
            observation = spaces.flatten(self.env.observation_space, observation)
        flat = np.array(observation, np.float32).ravel()
        if len(flat) != self.env_spec.states:
            raise RunError(
                f"The environment gave {len(flat)} numbers, but its observation_space "
                f"declares {self.env_spec.states}."
            )
        if not np.isfinite(flat).all():
            raise RunError(
                f"The environment gave a NaN or infinite observation at step {self.elapsed} "
                f"of an episode, in column {np.argmin(np.isfinite(flat))}."
            )
        if self.noise is not None:
            flat += self.noise * self.rng.standard_normal(len(flat), np.float32)
        return flat

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            super().close()


@dataclass(frozen=True)
class EnvRecipe:
    """All that is needed to make the same environment again, in any process."""

    id: str
    args: dict[str, Any] = field(default_factory=dict)
    time_limit: int | None = None
    noise: list[float] | None = None
    """Standard deviation of the state noise, per column."""
    factory: Callable[[dict[str, Any]], gym.Env[Any, Any]] | None = None
    """RLlib's way to name an environment from Python: called with `args`, in place of `id`."""

    def make(self, **extra: Any) -> FlatEnv:
        env = self.raw(self.args | extra)
        try:
            return FlatEnv(env, self.time_limit, self.noise)
        except BaseException:
            env.close()
            raise

    def raw(self, args: dict[str, Any]) -> gym.Env[Any, Any]:
        if self.factory:
            return self.factory(args)
        known = gym.registry.get(self.id)
        if known and "mujoco" in str(known.entry_point):
            import mujoco

            # MuJoCo would print its warnings and write them to a file in the current folder.
            mujoco.set_mju_user_warning(logging.getLogger("mujoco").info)
        if self.time_limit:
            args = args | {"max_episode_steps": self.time_limit}
        try:
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                return gym.make(self.id, disable_env_checker=True, **args)
        except (gym.error.Error, ImportError) as error:
            raise UserError(
                f"Cannot make the environment '{self.id}': {str(error).rstrip('.')}. "
                "For your own, write module:Id, with the module in the current folder or installed."
            ) from None
        except Exception as error:
            cause = str(error).split(" was raised from the environment creator")[0]
            raise UserError(
                f"The environment '{self.id}' failed to start with the arguments {self.args}: "
                f"{type(error).__name__}: {cause}"
            ) from error
