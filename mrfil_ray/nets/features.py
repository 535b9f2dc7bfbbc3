"""What the learner sees, where that is more than the raw columns.

A module here has buffers only for what it uses, so a run without features stores none.
"""

import math

import numpy as np
import torch
from torch import Tensor, nn

from mrfil_ray.settings.features import FeatureSettings

PAIRED_WEIGHT = 0.3
"""Of a column that is part of a difference. Where things are matters less than how far apart."""


def wrapped(angle: Tensor) -> Tensor:
    """Into [-pi, pi)."""
    return angle - math.tau * torch.floor(angle / math.tau + 0.5)


def usual_rotation(quaternions: Tensor) -> Tensor:
    """The unit vector along which the rows lie, whatever their signs."""
    return torch.linalg.eigh((quaternions.T @ quaternions).double().cpu()).eigenvectors[:, -1]


class ObservationFeatures(nn.Module):
    """The raw columns, then the angles' sines and cosines, the differences and the relations."""

    angles: Tensor
    pairs: Tensor
    relations: Tensor
    """As [column, relation]: the weights of its sum."""
    usual: Tensor
    """As [column, quaternion]: each quaternion is given the sign that brings it nearer to this."""
    members: Tensor

    def __init__(self, columns: int, settings: FeatureSettings) -> None:
        super().__init__()
        angles, pairs = settings.angles or [], settings.differences or []
        self.has_angles, self.has_pairs = bool(angles), bool(pairs)
        self.quaternions = [slice(first, first + 4) for first in settings.quaternions or []]
        if angles:
            self.register_buffer("angles", torch.tensor(angles))
        if pairs:
            self.register_buffer("pairs", torch.tensor(pairs))
        if self.quaternions:
            self.register_buffer("usual", torch.zeros(columns, len(self.quaternions)))
            self.register_buffer("members", torch.zeros(len(self.quaternions), columns))
            for row, part in zip(self.members, self.quaternions, strict=True):
                row[part] = 1
        relations = settings.relations or []
        self.has_relations, self.derived = bool(relations), len(pairs) + len(relations)
        """The number of differences and relations, which come last."""
        self.size = columns + 2 * len(angles) + self.derived
        self.circular = slice(columns, columns + 2 * len(angles))
        self.weights = np.ones(self.size)
        self.weights[[column for pair in pairs for column in pair]] = PAIRED_WEIGHT
        if relations:
            self.register_buffer("relations", torch.zeros(columns, len(relations)))
            for i, (column, terms) in enumerate(relations):
                for other, weight in [(column, -1.0), *terms]:
                    self.relations[other, i] -= weight
                    self.weights[other] = PAIRED_WEIGHT
        self.weights[[*angles, *(settings.ignored_columns or [])]] = 0

    def fit(self, observations: Tensor) -> None:
        for i, part in enumerate(self.quaternions):
            self.usual[part, i] = usual_rotation(observations[:, part]).to(self.usual)

    def forward(self, observation: Tensor) -> Tensor:
        if self.quaternions:
            flipped = (observation @ self.usual < 0).to(observation.dtype) @ self.members
            observation = observation * (1 - 2 * flipped)
        parts = [observation]
        if self.has_angles:
            parts += [observation[:, self.angles].sin(), observation[:, self.angles].cos()]
        if self.has_pairs:
            parts.append(observation[:, self.pairs[:, 0]] - observation[:, self.pairs[:, 1]])
        if self.has_relations:  # Not as a matrix product, which may be rounded to bfloat16.
            parts.append((observation[:, :, None] * self.relations).sum(1))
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
        if self.has_relations:
            parts.append((of_columns[:, None] * self.relations).norm(dim=0))
        return torch.cat(parts)
