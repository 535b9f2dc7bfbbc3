"""Transitions: as the environment gives them, and as flat rows to learn from."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn


class Steps(NamedTuple):
    """Transitions in the environment's units. The arrays may be mapped from disk."""

    observations: np.ndarray
    actions: np.ndarray
    next_observations: np.ndarray
    terminals: np.ndarray
    timeouts: np.ndarray

    @property
    def count(self) -> int:  # type: ignore[override]
        return len(self.observations)

    def take(self, rows: np.ndarray | slice) -> "Steps":
        return Steps(*(column[rows] for column in self))

    def chained(self) -> np.ndarray:
        """Whether each row but the last is followed by the next step of its episode."""
        return np.asarray((self.next_observations[:-1] == self.observations[1:]).all(1))

    def spaced(self, most: int) -> "Steps":
        """At most `most` rows, spread evenly over all of them."""
        if self.count <= most:
            return self
        # Random rather than strided, which could fall in step with the episodes' length.
        return self.take(np.sort(np.random.default_rng(0).integers(self.count, size=most)))


class Batch(NamedTuple):
    """Transitions in the learner's units. `done` marks a termination, never a time-out."""

    s: Tensor
    a: Tensor
    r: Tensor
    s2: Tensor
    done: Tensor

    def rows(self) -> Tensor:
        return torch.column_stack(self)

    @staticmethod
    def of(rows: Tensor, states: int) -> "Batch":
        """Views of flat rows."""
        s, a, r, s2, done = rows.split([states, rows.shape[1] - 2 * states - 2, 1, states, 1], 1)
        return Batch(s, a, r[:, 0], s2, done[:, 0])


class Ring(nn.Module):
    """The newest `capacity` transitions, in one tensor. Only a `saved` ring is checkpointed."""

    rows: Tensor
    added: Tensor

    def __init__(self, capacity: int, states: int, actions: int, saved: bool = False) -> None:
        super().__init__()
        self.capacity, self.states = capacity, states
        # An unsaved ring grows as it fills, so that memory follows the steps taken.
        rows = torch.zeros(capacity if saved else 0, 2 * states + actions + 2)
        self.register_buffer("rows", rows, persistent=saved)
        self.register_buffer("added", torch.tensor(0, device="cpu"), persistent=saved)

    def __len__(self) -> int:
        return min(int(self.added), self.capacity)

    def add(self, batch: Batch) -> None:
        new = batch.rows()
        end = int(self.added) + len(new)
        if len(self.rows) < min(end, self.capacity):
            extra = min(2 * end, self.capacity) - len(self.rows)
            self.rows = torch.cat([self.rows, self.rows.new_zeros(extra, self.rows.shape[1])])
        new = new[-self.capacity :]
        self.rows[torch.arange(end - len(new), end, device=new.device) % self.capacity] = new
        self.added += end - self.added

    def sample_rows(self, *shape: int) -> Tensor:
        return self.rows[torch.randint(len(self), shape, device=self.rows.device)]

    def at(self, places: Tensor) -> Batch:
        return Batch.of(self.rows[places % len(self)], self.states)

    def goes_on(self, places: Tensor) -> Tensor:
        """Whether the row after each is the next step of its episode."""
        return (self.at(places).s2 == self.at(places + 1).s).all(1)

    def newest(self, count: int) -> Batch:
        end = int(self.added)
        return self.at(torch.arange(end - count, end, device=self.rows.device))

    def sample(self, count: int) -> Batch:
        return Batch.of(self.sample_rows(count), self.states)
