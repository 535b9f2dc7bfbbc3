"""What an environment observes and takes."""

from dataclasses import dataclass, field
from typing import Any, Self

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from mrfil_ray.envs.actions import ActionRow
from mrfil_ray.envs.observations import ObservationRow
from mrfil_ray.errors import UserError

BOUNDS = ("observation_low", "observation_high", "low", "high")
PARTS = ("cameras", "encoded", "levels", "action_layout", "discrete", "scalar_action")
"""These are stored only where they are set."""


@dataclass(frozen=True)
class EnvSpec:
    """An environment's sizes and bounds, flattened."""

    observation_low: np.ndarray
    observation_high: np.ndarray
    low: np.ndarray
    high: np.ndarray
    layout: dict[str, int]
    """The keys and sizes of an observation's vectors, in the order that they are joined."""
    time_limit: int | None
    cameras: dict[str, tuple[int, ...]] = field(default_factory=dict)
    """Each one's height, width and channels."""
    action_layout: dict[str, int] = field(default_factory=dict)
    discrete: list[int] = field(default_factory=list)
    """The action columns that hold whole numbers."""
    scalar_action: bool = False
    """Whether the action space is a bare `Discrete`."""
    levels: dict[str, list[tuple[int, int]]] = field(default_factory=dict)
    """For each discrete observation, the first value of each entry and its number of values."""
    encoded: int = 0
    """The columns that a run's encoder makes of the cameras. They follow the vectors."""

    def facts(self) -> dict[str, Any]:
        """As a run's config.yaml holds them."""
        return {
            **{name: getattr(self, name).tolist() for name in BOUNDS},
            "layout": self.layout,
            **{name: part for name in PARTS if (part := getattr(self, name))},
            "own_time_limit": self.time_limit,
        }

    @classmethod
    def of_facts(cls, facts: dict[str, Any]) -> Self:
        parts = {name: facts[name] for name in (*PARTS, "layout") if name in facts}
        parts["cameras"] = {name: tuple(shape) for name, shape in parts.get("cameras", {}).items()}
        parts |= {name: np.array(facts[name], np.float32) for name in BOUNDS}
        return cls(**parts, time_limit=facts["own_time_limit"])

    @property
    def columns(self) -> int:
        """Of the vectors."""
        return len(self.observation_low)

    @property
    def states(self) -> int:
        return self.columns + self.encoded

    @property
    def raw_layout(self) -> dict[str, int]:
        """With a discrete entry as one number. An observation with no keys has the key ""."""
        sizes = self.layout or {"": self.columns}
        return sizes | {key: len(entries) for key, entries in self.levels.items()}

    def one_hot(self, raw: np.ndarray) -> np.ndarray:
        """From rows in `raw_layout` to those that a policy takes."""
        parts, edges = [], np.cumsum(list(self.raw_layout.values()))[:-1]
        for key, part in zip(self.raw_layout, np.split(raw, edges, -1), strict=True):
            for i, (first, count) in enumerate(self.levels.get(key, [])):
                parts.append(part[..., [i]] == first + np.arange(count))
                if not parts[-1].any(-1).all():
                    raise UserError(
                        f"The observation {key}".strip()
                        + f" must be a whole number from {first} to {first + count - 1}."
                    )
            parts += [] if key in self.levels else [part]
        return np.concatenate(parts, -1, dtype=np.float32)

    def random_action(self, rng: np.random.Generator) -> np.ndarray:
        whole = np.isin(range(len(self.low)), self.discrete)
        action = rng.uniform(self.low, self.high + whole)
        return np.where(whole, np.floor(action), action)

    def flat_spaces(self) -> tuple[spaces.Box, spaces.Box]:
        """Of observations and of actions, as a run sees them."""
        observations = spaces.Box(-np.inf, np.inf, (self.states,), np.float32)
        return observations, spaces.Box(self.low, self.high)

    def check_same_spaces(self, now: EnvSpec) -> None:
        """A run's steps and its policy mean something only in the spaces that it began with."""
        if difference := self.difference(now):
            raise UserError(
                f"The environment's spaces are not the run's: its {difference}. "
                "Put them back, or start another run."
            )

    def difference(self, now: EnvSpec) -> str | None:
        parts = {
            "observation keys": lambda spec: list(spec.layout.items()),
            "number of observations": lambda spec: spec.columns,
            "cameras": lambda spec: list(spec.cameras.items()),
            "action keys": lambda spec: list(spec.action_layout.items()),
            "discrete action columns": lambda spec: spec.discrete,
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


def spec_of(env: gym.Env[Any, Any], seen: ObservationRow, acted: ActionRow) -> EnvSpec:
    return EnvSpec(
        seen.low,
        seen.high,
        acted.low,
        acted.high,
        {} if "" in seen.sizes else seen.sizes,
        env.spec.max_episode_steps if env.spec else None,
        seen.cameras,
        acted.layout,
        acted.discrete,
        isinstance(env.action_space, spaces.Discrete),
        seen.levels,
    )
