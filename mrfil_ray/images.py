"""Frames as [height, width, channels], however they come."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def channels_first(shape: Sequence[int]) -> bool:
    """A last axis of up to four is always taken for the channels."""
    return len(shape) == 3 and shape[2] > max(shape[0], 4) and shape[0] <= shape[1]


def upright(shape: Sequence[int]) -> tuple[int, int, int]:
    """The height, width and channels of a frame that is stored in this shape."""
    height, width, channels = (*shape[1:], shape[0]) if channels_first(shape) else (*shape, 1)[:3]
    return int(height), int(width), int(channels)


def as_frame(image: Any) -> np.ndarray:
    """From grey or channels first too."""
    image = np.asarray(image)
    return np.moveaxis(image, 0, 2) if channels_first(image.shape) else np.atleast_3d(image)


def as_picture(frame: np.ndarray) -> Any:
    from PIL import Image

    return Image.fromarray(frame[..., 0] if frame.shape[2] == 1 else frame)
