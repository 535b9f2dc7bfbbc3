"""Frames, and the frozen encoder that turns them into columns."""

from collections.abc import Mapping

import numpy as np

from mrfil_ray.runtime import open_session

BARE = "observation"
"""The name of a camera that is the whole observation."""
CHANNELS = (1, 3, 4)
Shots = Mapping[str, np.ndarray]
"""A frame of each camera, as uint8 [height, width, channels]."""
NO_FRAMES: Shots = {}


class Encoder:
    """An ONNX model with an input for each camera."""

    def __init__(self, model: bytes) -> None:
        self.session = open_session(model)
        self.size: int = self.session.get_outputs()[0].shape[1]

    def __call__(self, frames: Shots) -> np.ndarray:
        feed = {name: frame[None] for name, frame in frames.items()}
        return np.asarray(self.session.run(None, feed)[0][0])
