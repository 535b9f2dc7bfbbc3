"""An action space as a row of numbers. A discrete entry is one number, which is its value."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from mrfil_ray.envs.nesting import leaves, put_together, taken_apart
from mrfil_ray.errors import UserError

MOST_VALUES = 1000
"""Of all discrete entries together."""


def bounds(name: str, space: Space[Any]) -> tuple[Any, Any]:
    if isinstance(space, spaces.Discrete):
        return space.start, int(space.start) + int(space.n) - 1
    if isinstance(space, spaces.MultiDiscrete):
        return space.start, space.start + space.nvec - 1
    if isinstance(space, spaces.MultiBinary):
        return np.zeros(space.shape), np.ones(space.shape)
    what = f"The action '{name}'" if name else "The action space"
    if not isinstance(space, spaces.Box):
        raise UserError(
            f"{what} is {space}. It must be a Box, Discrete, MultiDiscrete or MultiBinary, or a "
            "Dict or Tuple of these."
        )
    if not space.is_bounded():
        raise UserError(f"{what} is {space}, which is unbounded. Give it a finite low and high.")
    return space.low, space.high


class ActionRow:
    def __init__(self, space: Space[Any]) -> None:
        self.space, self.leaves = space, leaves(space)
        lows, highs = zip(*(bounds(*leaf) for leaf in self.leaves.items()), strict=True)
        self.low, self.high = joined(lows), joined(highs)
        sizes = [np.size(low) for low in lows]
        self.layout = {} if "" in self.leaves else dict(zip(self.leaves, sizes, strict=True))
        self.edges = np.cumsum(sizes)[:-1]
        whole = [np.dtype(leaf.dtype).kind != "f" for leaf in self.leaves.values()]
        self.discrete: list[int] = np.flatnonzero(np.repeat(whole, sizes)).tolist()
        if (values := (self.high - self.low + 1)[self.discrete].sum()) > MOST_VALUES:
            raise UserError(
                f"The discrete actions have {values:,.0f} values, and the limit is "
                f"{MOST_VALUES:,}. If they are amounts, make them a Box of floats."
            )

    def action(self, row: np.ndarray) -> Any:
        """As the environment takes it, within its bounds."""
        parts = zip(self.leaves.values(), np.split(row.ravel(), self.edges), strict=True)
        return put_together(self.space, (within(leaf, part) for leaf, part in parts))

    def row(self, action: Any) -> np.ndarray:
        """From an action as the environment takes it, or from a row."""
        nested = isinstance(action, Mapping | tuple) and self.layout
        return joined(taken_apart(self.space, action) if nested else [action])


def within(space: Any, values: np.ndarray) -> Any:
    values, (low, high) = values.reshape(space.shape), bounds("", space)
    if space.dtype.kind == "f":
        return values.astype(space.dtype).clip(low, high)
    return values.round().clip(low, high).astype(space.dtype)


def joined(parts: Any) -> np.ndarray:
    return np.concatenate([np.asarray(part, np.float32).ravel() for part in parts])
