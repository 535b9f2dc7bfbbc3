"""The sample of one camera's demonstrated frames that an encoder is fitted to."""

import math
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from mrfil_ray.data import Demonstrations

SIDE = 128
"""Frames are shrunk by a whole factor until neither side is longer."""
MOST_EPISODES, MOST_IMAGES = 12, 720


class Clips(NamedTuple):
    images: Tensor
    """As `shrunk` gives them, in order of time within each episode."""
    episode: Tensor
    vectors: Tensor
    """What else was observed with each."""

    @property
    def linked(self) -> Tensor:
        """Whether each image but the last is of the same episode as the next."""
        return self.episode[1:] == self.episode[:-1]

    @property
    def firsts(self) -> Tensor:
        return F.pad(~self.linked, (1, 0), value=True)


def shrink_factor(shape: tuple[int, ...]) -> int:
    return math.ceil(max(shape[:2]) / SIDE)


def shrunk(frames: Tensor, factor: int) -> Tensor:
    """From uint8 [batch, height, width, channels] to [batch, channels, height, width] in [0, 1]."""
    images = frames.permute(0, 3, 1, 2).float()
    return (F.avg_pool2d(images, factor) if factor > 1 else images) / 255


def clips_of(demos: Demonstrations, camera: int) -> Clips:
    """Evenly through some episodes, from all over the recording."""
    assert demos.frames is not None
    episodes = np.unique(np.linspace(0, len(demos.ends) - 1, MOST_EPISODES).astype(int))
    spans = demos.starts[episodes], demos.ends[episodes] - 1
    rows = np.unique(np.linspace(*spans, MOST_IMAGES // len(episodes)).round().astype(int))
    frames = list(demos.cameras.values())[camera]
    factor, stream = shrink_factor(frames.shape), frames.read(demos.frames[rows, camera])
    images = torch.cat([shrunk(torch.tensor(frame[None]), factor) for frame in stream])
    episode = np.searchsorted(demos.ends, rows, side="right")
    return Clips(images, torch.tensor(episode), torch.tensor(demos.observations[rows]))
