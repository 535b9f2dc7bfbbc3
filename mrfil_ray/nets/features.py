"""What the learner sees and says, where that is more than the raw columns.

A module here has buffers only for what it uses, so a run without features stores none.
"""

import math

import numpy as np
import torch
from torch import Tensor, nn

from mrfil_ray.settings.features import FeatureSettings

PAIRED_WEIGHT = 0.3
"""Of a column that is part of a difference. Where things are matters less than how far apart."""
REACH = 1.5
"""How far a relative or wrapped action may go, in multiples of the furthest demonstrated."""


def wrapped(angle: Tensor) -> Tensor:
    """Into [-pi, pi)."""
    return angle - math.tau * torch.floor(angle / math.tau + 0.5)


class ObservationFeatures(nn.Module):
    """The raw columns, then the angles' sines and cosines, then the differences."""

    angles: Tensor
    pairs: Tensor

    def __init__(self, columns: int, settings: FeatureSettings) -> None:
        super().__init__()
        angles, pairs = settings.angles or [], settings.differences or []
        self.has_angles, self.has_pairs = bool(angles), bool(pairs)
        if angles:
            self.register_buffer("angles", torch.tensor(angles))
        if pairs:
            self.register_buffer("pairs", torch.tensor(pairs))
        self.size = columns + 2 * len(angles) + len(pairs)
        self.circular = slice(columns, columns + 2 * len(angles))
        self.weights = np.ones(self.size)
        self.weights[[column for pair in pairs for column in pair]] = PAIRED_WEIGHT
        self.weights[[*angles, *(settings.ignored_columns or [])]] = 0

    def forward(self, observation: Tensor) -> Tensor:
        parts = [observation]
        if self.has_angles:
            parts += [observation[:, self.angles].sin(), observation[:, self.angles].cos()]
        if self.has_pairs:
            parts.append(observation[:, self.pairs[:, 0]] - observation[:, self.pairs[:, 1]])
        return torch.cat(parts, 1) if len(parts) > 1 else observation

    def gain(self, spread: Tensor) -> Tensor:
        """From each feature's spread. A sine and its cosine share one, so a circle stays round."""
        spread = spread.clone()
        spread[self.circular] = torch.hypot(*spread[self.circular].tensor_split(2)).repeat(2)
        return torch.from_numpy(self.weights).to(spread) / spread

    def noise(self, of_columns: Tensor) -> Tensor:
        """The size of each feature's noise, from that of the raw columns."""
        parts = [of_columns]
        if self.has_angles:
            parts += [of_columns[self.angles] / math.sqrt(2)] * 2
        if self.has_pairs:
            parts.append(of_columns[self.pairs].norm(dim=1))
        return torch.cat(parts)


class ActionFrame(nn.Module):
    """Actions as offsets: from an observed column, or round the circle from their usual angle."""

    columns: Tensor
    relative: Tensor
    wraps: Tensor
    centre: Tensor
    low: Tensor
    high: Tensor

    def __init__(self, low: np.ndarray, high: np.ndarray, settings: FeatureSettings) -> None:
        super().__init__()
        columns = settings.relative_actions or [None] * len(low)
        for name, value in {
            "columns": torch.tensor([column or 0 for column in columns]),
            "relative": torch.tensor([column is not None for column in columns]),
            "wraps": torch.tensor(np.isin(range(len(low)), settings.action_angles or [])),
            "centre": torch.zeros(len(low)),
            "low": torch.tensor(low, dtype=torch.float32),
            "high": torch.tensor(high, dtype=torch.float32),
        }.items():
            self.register_buffer(name, value)

    def origin(self, observation: Tensor) -> Tensor:
        return torch.where(self.relative, observation[:, self.columns], self.centre)

    def offset(self, action: Tensor, observation: Tensor) -> Tensor:
        offset = action - self.origin(observation)
        return torch.where(self.wraps, wrapped(offset), offset)

    def action(self, offset: Tensor, observation: Tensor) -> Tensor:
        action, middle = offset + self.origin(observation), (self.low + self.high) / 2
        action = torch.where(self.wraps, middle + wrapped(action - middle), action)
        return action.clamp(self.low, self.high)

    def fit(self, action: Tensor, observation: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the offsets' bounds."""
        usual = torch.atan2(action.sin().mean(0), action.cos().mean(0))
        self.centre.copy_(torch.where(self.wraps, usual, 0))
        reach = REACH * self.offset(action, observation).abs().amax(0)
        reach = reach.maximum(1e-4 * (self.high - self.low))
        reach = torch.where(self.wraps, reach.clamp(max=math.pi), reach)
        framed = self.relative | self.wraps
        return torch.where(framed, -reach, self.low), torch.where(framed, reach, self.high)
