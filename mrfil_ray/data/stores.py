"""What batches are drawn from: recorded episodes, and a replay buffer of the learner's own."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mrfil_ray.data.batch import Batch, select
from mrfil_ray.data.episodes import Episodes

NO_EPISODE = -1


class Store(ABC):
    """Transitions by row number. Row numbers wrap around."""

    device: torch.device
    """Where row numbers are kept."""
    stride: int
    """The steps that a transition spans, and so the rows to the one that goes on from it."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def at(self, rows: Tensor) -> Batch: ...

    @abstractmethod
    def clock(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Each row's episode, and its time within it."""

    def follows(self, rows: Tensor) -> Tensor:
        """Whether the row a stride after each goes on from it."""
        (episode, time), (next_episode, next_time) = map(self.clock, (rows, rows + self.stride))
        return (next_episode == episode) & (next_time == time + self.stride)

    def random_rows(self, count: int) -> Tensor:
        return torch.randint(len(self), (count,), device=self.device)

    def sample(self, count: int) -> Batch:
        return self.at(self.random_rows(count))


class RecordedStore(Store):
    """Only the rows that are drawn are converted, so `episodes` may be larger than memory."""

    device = torch.device("cpu")

    def __init__(
        self, episodes: Episodes, to_batch: Callable[[Episodes], Batch], stride: int = 1
    ) -> None:
        self.episodes, self.to_batch, self.stride = episodes, to_batch, stride

    def __len__(self) -> int:
        return len(self.episodes)

    def at(self, rows: Tensor) -> Batch:
        return self.to_batch(self.episodes.take(rows.numpy() % len(self)))

    def clock(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        at = rows.numpy() % len(self)
        return torch.from_numpy(self.episodes.episode[at]), torch.from_numpy(self.episodes.time[at])


class ReplayBuffer(Store, nn.Module):
    """The newest `capacity` transitions, with the columns of the first batch that was added.

    It grows as it fills. It is part of a checkpoint only if `saved`.
    """

    added: Tensor
    episode: Tensor
    time: Tensor

    def __init__(self, capacity: int, saved: bool = False, stride: int = 1) -> None:
        super().__init__()
        self.capacity, self.saved, self.stride = capacity, saved, stride
        self.register_buffer("added", torch.tensor(0, device="cpu"), persistent=saved)
        for name in ("episode", "time"):
            self.register_buffer(name, torch.zeros(0, dtype=torch.long), persistent=saved)
        self.device = self.time.device
        self.register_load_state_dict_pre_hook(take_stored_shapes)

    def __len__(self) -> int:
        return min(int(self.added), self.capacity)

    def add(self, batch: Batch, of: Episodes | None = None) -> None:
        """`of` holds the steps that `batch` was made of. Imagined ones belong to no episode."""
        count, end = len(batch.obs), int(self.added) + len(batch.obs)
        clock = np.full((2, count), NO_EPISODE) if of is None else np.stack([of.episode, of.time])
        episode, time = torch.from_numpy(clock).to(self.device, torch.long)
        kept = min(count, self.capacity)
        rows = torch.arange(end - kept, end, device=self.device) % self.capacity
        for name, new in {**batch._asdict(), "episode": episode, "time": time}.items():
            if new is not None:
                self.column_with_room(name, new, end)[rows] = new[count - kept :]
        self.added.fill_(end)

    def column_with_room(self, name: str, like: Tensor, rows: int) -> Tensor:
        column = getattr(self, name, None)
        if column is None or len(column) < min(rows, self.capacity):
            grown = like.new_zeros(min(2 * rows, self.capacity), *like.shape[1:])
            if column is not None:
                grown[: len(column)] = column
            self.register_buffer(name, column := grown, persistent=self.saved)
        return column

    def at(self, rows: Tensor) -> Batch:
        return select(Batch._make(map(self._buffers.get, Batch._fields)), rows % len(self))

    def clock(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        rows = rows % len(self)
        return self.episode[rows], self.time[rows]

    def newest(self, most: int) -> Batch:
        end = int(self.added)
        return self.at(torch.arange(end - min(most, len(self)), end, device=self.device))


def take_stored_shapes(buffer: Any, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    for name in (*Batch._fields, "episode", "time"):
        if (stored := state.get(prefix + name)) is not None:
            buffer.register_buffer(name, torch.empty_like(stored, device=buffer.device))
