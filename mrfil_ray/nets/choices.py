"""Discrete actions as the learner has them: after the continuous ones, and one-hot in -1 and 1."""

import math

import numpy as np
import torch
from torch import Tensor, nn

LOGIT_GAIN = 8.0
"""On a network's outputs. A sharp choice then needs no large weights, which decay would undo."""


class Choices(nn.Module):
    """Its buffers restate the settings, so they are no part of a checkpoint."""

    continuous: Tensor
    owners: Tensor
    """For each one-hot column, the action that it is a value of."""
    values: Tensor
    spacing: Tensor
    table: Tensor
    """As [discrete action, value]: its one-hot column. A short row is padded."""
    padding: Tensor
    cells: Tensor
    order: Tensor
    gain: Tensor

    def __init__(self, counts: np.ndarray) -> None:
        """`counts` has each action's number of values, or 0 if it is continuous."""
        super().__init__()
        continuous, discrete = np.flatnonzero(counts == 0), np.flatnonzero(counts)
        real = np.arange(counts.max()) < counts[discrete, None]
        rows, values = real.nonzero()
        self.first, self.size = len(continuous), len(continuous) + len(values)
        self.most_entropy = float(np.log(counts[discrete]).sum())
        for name, value in {
            "continuous": continuous,
            "owners": discrete[rows],
            "values": values.astype(np.float32),
            "spacing": (2 / np.maximum(counts - 1, 1)).astype(np.float32),
            "table": self.first + (real.cumsum() - 1).reshape(real.shape),
            "padding": np.where(real, 0, -1e9).astype(np.float32),
            "cells": np.flatnonzero(real),
            "gain": [1.0] * self.first + [LOGIT_GAIN] * len(values),
            "order": np.argsort([*continuous, *discrete]),
        }.items():
            self.register_buffer(name, torch.tensor(value), persistent=False)

    def expanded(self, action: Tensor) -> Tensor:
        """From a column in [-1, 1] for each action."""
        hot = ((action + 1) / self.spacing).round()[:, self.owners] == self.values
        return torch.cat([action[:, self.continuous], 2 * hot.to(action.dtype) - 1], 1)

    def collapsed(self, action: Tensor) -> Tensor:
        picked = self.grouped(action).argmax(2).to(action.dtype)
        steps = self.spacing[self.owners[self.table[:, 0] - self.first]]
        return torch.cat([action[:, : self.first], picked * steps - 1], 1)[:, self.order]

    def grouped(self, columns: Tensor) -> Tensor:
        return columns[:, self.table] + self.padding

    def flat(self, grouped: Tensor) -> Tensor:
        return grouped.flatten(1)[:, self.cells]

    def probabilities(self, logits: Tensor) -> Tensor:
        return self.flat(self.grouped(logits).softmax(2))

    def entropy(self, logits: Tensor) -> Tensor:
        logs = self.flat(self.grouped(logits).log_softmax(2))
        return -(logs.exp() * logs).sum(1)

    def draw(self, logits: Tensor, noise: Tensor) -> Tensor:
        """One-hot by the Gumbel-max trick, with the probabilities' gradient (straight-through)."""
        uniform = (0.5 + 0.5 * torch.erf(noise / math.sqrt(2))).clamp(1e-7, 1 - 1e-7)
        picked = self.grouped(logits - (-uniform.log()).log()).argmax(2).to(logits.dtype)
        hot = picked[:, self.cells // self.table.shape[1]] == self.values
        soft = self.probabilities(logits)
        return hot.to(logits.dtype) + (soft - soft.detach())

    def alternatives(self, action: Tensor) -> Tensor:
        """As [one-hot column, row, ...]: each row with that value picked in place of its own."""
        own = self.owners[:, None] == self.owners
        picked = 2 * torch.eye(len(own), device=action.device) - 1
        changed = torch.where(own[:, None], picked[:, None], action[:, self.first :])
        return torch.cat([action[:, : self.first].expand(len(own), -1, -1), changed], 2)
