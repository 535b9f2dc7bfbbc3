"""What an environment observes and takes, and whether that is supported."""

from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from mrfil_ray.errors import UserError

MAX_OBSERVATION = 10_000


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

    def flat_spaces(self) -> tuple[spaces.Box, spaces.Box]:
        """Of observations and of actions, as a run sees them."""
        observations = spaces.Box(-np.inf, np.inf, (self.states,), np.float32)
        return observations, spaces.Box(self.low, self.high)

    def check_same_spaces(self, now: "EnvSpec") -> None:
        """A run's steps and its policy mean something only in the spaces that it began with."""
        if difference := self.difference(now):
            raise UserError(
                f"The environment's spaces are not the run's: its {difference}. "
                "Put them back, or start another run."
            )

    def difference(self, now: "EnvSpec") -> str | None:
        parts = {
            "observation keys": lambda spec: list(spec.layout.items()),
            "number of observations": lambda spec: spec.states,
            "number of actions": lambda spec: len(spec.low),
            "action bounds": lambda spec: bounds(spec.low, spec.high),
            "observation bounds": lambda spec: bounds(spec.observation_low, spec.observation_high),
        }
        for name, part in parts.items():
            old, new = part(self), part(now)
            if old == new:
                continue
            if name.endswith("bounds"):
                column = next(i for i in range(len(old)) if old[i] != new[i])
                name, old, new = f"{name} in column {column}", old[column], new[column]
            return f"{name} changed from {old} to {new}"
        return None


def bounds(low: np.ndarray, high: np.ndarray) -> list[str]:
    """Each column's, to the precision that a run stores them in."""
    with np.errstate(over="ignore"):
        pairs = np.column_stack([low, high]).astype(np.float32) + 0  # No negative zero.
    return [f"[{least!s}, {most!s}]" for least, most in pairs]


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


def spec_of(env: gym.Env[Any, Any]) -> EnvSpec:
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
