"""An observation space as a row of numbers, and cameras. A discrete entry becomes one-hot."""

from typing import Any

import numpy as np
from gymnasium import Space, spaces

from mrfil_ray.envs.cameras import BARE, CHANNELS, Shots
from mrfil_ray.envs.nesting import leaves, put_together, taken_apart
from mrfil_ray.errors import UserError
from mrfil_ray.images import as_frame, channels_first, upright

MAX_OBSERVATION = 10_000
VECTORS = spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary
INPUTS = ("state", "step", "noise", "action", "next_state")
"""Names that a policy file uses."""


def is_camera(space: Space[Any]) -> bool:
    return isinstance(space, spaces.Box) and space.dtype == np.uint8 and len(space.shape) in (2, 3)


def levels(space: Any) -> list[tuple[int, int]]:
    """The first value of each entry, and its number of values."""
    counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return list(zip(np.ravel(space.start).tolist(), np.ravel(counts).tolist(), strict=True))


def check(name: str, space: Space[Any]) -> None:
    what = f"The observation '{name}'" if name else "The observation"
    if not isinstance(space, VECTORS):
        raise UserError(
            f"{what} is {space}. It must be a Box, Discrete, MultiDiscrete or MultiBinary, or a "
            "Dict or Tuple of these."
        )
    if is_camera(space):
        height, width, channels = upright(space.shape or ())
        if not 8 <= min(height, width) <= max(height, width) <= 4096 or channels not in CHANNELS:
            raise UserError(
                f"{what} has the shape {space.shape}. A camera has 8 to 4,096 pixels a side, and "
                "1, 3 or 4 channels. Give stacked frames a key each."
            )
    elif isinstance(space, spaces.Box) and len(space.shape) > 2:
        raise UserError(
            f"{what} is {space.dtype} of shape {space.shape}. An image must be uint8, from 0 to "
            "255, as [height, width, channels]."
        )
    elif (size := spaces.flatdim(space)) > MAX_OBSERVATION:
        raise UserError(f"{what} has {size:,} numbers. The limit is {MAX_OBSERVATION:,}.")


class ObservationRow:
    def __init__(self, space: Space[Any]) -> None:
        self.space, self.leaves = space, leaves(space)
        for leaf in self.leaves.items():
            check(*leaf)
        self.vectors = {name: leaf for name, leaf in self.leaves.items() if not is_camera(leaf)}
        self.cameras: dict[str, tuple[int, ...]] = {
            name or BARE: upright(leaf.shape or ())
            for name, leaf in self.leaves.items()
            if is_camera(leaf)
        }
        if taken := self.cameras.keys() & {*INPUTS, *([BARE] if self.vectors else [])}:
            raise UserError(f"A policy file needs the name '{min(taken)}'. Rename that camera.")
        flat: list[Any] = [spaces.flatten_space(leaf) for leaf in self.vectors.values()]
        self.low = np.concatenate([np.zeros(0, np.float32), *(box.low for box in flat)])
        self.high = np.concatenate([np.zeros(0, np.float32), *(box.high for box in flat)])
        self.sizes = {name: len(box.low) for name, box in zip(self.vectors, flat, strict=True)}
        discrete = spaces.Discrete | spaces.MultiDiscrete
        self.levels = {k: levels(v) for k, v in self.vectors.items() if isinstance(v, discrete)}

    def split(self, observation: Any) -> tuple[np.ndarray, Shots]:
        """Both are copies, as an environment may write into its arrays again."""
        if isinstance(self.space, spaces.Box) and self.vectors:
            return np.array(observation, np.float32).ravel(), {}
        parts, frames = [np.zeros(0, np.float32)], {}
        values = taken_apart(self.space, observation)
        for (name, leaf), value in zip(self.leaves.items(), values, strict=True):
            if name in self.vectors:
                parts.append(np.asarray(spaces.flatten(leaf, value), np.float32))
            elif (image := np.asarray(value)).shape == leaf.shape and image.dtype.kind in "ui":
                frames[name or BARE] = np.array(as_frame(image), np.uint8, order="C")
            else:
                raise ValueError(f"'{name or BARE}' is {image.dtype} of shape {image.shape}")
        return np.concatenate(parts), frames

    def observation(self, row: np.ndarray, frames: Shots) -> Any:
        """As the environment gave it."""
        parts = iter(np.split(row.copy(), np.cumsum(list(self.sizes.values()), dtype=int)))

        def value(name: str, leaf: Any) -> Any:
            if name in self.vectors:
                return spaces.unflatten(leaf, next(parts))
            frame = frames[name or BARE]
            frame = np.moveaxis(frame, 2, 0) if channels_first(leaf.shape) else frame
            return frame.reshape(leaf.shape)

        return put_together(self.space, (value(*leaf) for leaf in self.leaves.items()))
