"""What the learner says, where that is more than the raw action."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from mrfil_ray.nets.features import wrapped
from mrfil_ray.settings.features import FeatureSettings

REACH = 1.5
"""How far a relative or wrapped action may go, in multiples of the furthest demonstrated."""


class ActionFrame(nn.Module):
    """Actions as offsets: from an observed column, or round the circle from their usual angle.

    A row may hold a chunk of several actions, which then share their origin.
    """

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
        return torch.where(self.relative, observation[:, self.columns], self.centre)[:, None]

    def steps(self, chunk: Tensor) -> Tensor:
        return chunk.reshape(chunk.shape[0], chunk.shape[1] // self.low.shape[0], self.low.shape[0])

    def offset(self, chunk: Tensor, observation: Tensor) -> Tensor:
        offset = self.steps(chunk) - self.origin(observation)
        return torch.where(self.wraps, wrapped(offset), offset).flatten(1)

    def action(self, offsets: Tensor, observation: Tensor) -> Tensor:
        action, middle = self.steps(offsets) + self.origin(observation), (self.low + self.high) / 2
        action = torch.where(self.wraps, middle + wrapped(action - middle), action)
        return action.clamp(self.low, self.high).flatten(1)

    def fit(self, chunk: Tensor, observation: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the offsets' bounds."""
        first = self.steps(chunk)[:, 0]
        usual = torch.atan2(first.sin().mean(0), first.cos().mean(0))
        self.centre.copy_(torch.where(self.wraps, usual, 0))
        reach = REACH * self.steps(self.offset(chunk, observation)).abs().amax(0)
        reach = reach.maximum(1e-4 * (self.high - self.low))
        reach = torch.where(self.wraps, reach.clamp(max=math.pi), reach)
        framed = self.relative | self.wraps
        low, high = torch.where(framed, -reach, self.low), torch.where(framed, reach, self.high)
        return low.flatten(), high.flatten()
