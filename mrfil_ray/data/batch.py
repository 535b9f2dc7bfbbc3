"""Transitions as a method learns from them: tensors, in normalised units."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor


class Batch(NamedTuple):
    obs: Tensor
    action: Tensor
    next_obs: Tensor
    terminal: Tensor
    """1 where the episode terminated, and 0 at a time-out. A model gives the probability."""
    reward: Tensor | None = None
    """Of this one step. None until a `Reward` has labelled the batch."""
    bonus: Tensor | None = None
    """For exploring, where a method gives one."""
    outcome: Tensor | None = None
    """The `Outcome` of a real step's episode. It is final where the episode ends."""
    corrected: Tensor | None = None
    """1 on a real step whose action was an intervention."""
    task_reward: Tensor | None = None
    """The environment's own, on a real step, where a method adds it."""

    @property
    def known_reward(self) -> Tensor:
        assert self.reward is not None, "No Reward has labelled this batch."
        return self.reward


def mapped[Columns: tuple[Any, ...]](
    function: Callable[[Tensor], Tensor], columns: Columns
) -> Columns:
    """`columns` is a named tuple of tensors with the same leading dimensions, or of None."""
    kind: Any = type(columns)
    return kind(*(None if column is None else function(column) for column in columns))


def pick(column: Tensor, rows: Tensor) -> Tensor:
    """`column[rows]`, several times faster."""
    picked = column.index_select(0, rows.flatten().to(column.device))
    return picked if rows.ndim == 1 else picked.view(rows.shape + column.shape[1:])


def select[Columns: tuple[Any, ...]](columns: Columns, rows: Tensor | slice | int) -> Columns:
    return mapped(lambda it: pick(it, rows) if isinstance(rows, Tensor) else it[rows], columns)


def concatenate[Columns: tuple[Any, ...]](parts: Sequence[Columns], dim: int = 0) -> Columns:
    """A column that any part lacks is left out."""
    if len(parts) == 1:
        return parts[0]
    kind: Any = type(parts[0])
    return kind(
        *(
            None if any(part is None for part in column) else torch.cat(column, dim)
            for column in zip(*parts, strict=True)
        )
    )


def split[Columns: tuple[Any, ...]](columns: Columns, rows: int) -> Iterator[Columns]:
    return (select(columns, slice(i, i + rows)) for i in range(0, len(columns[0]), rows))


def unflatten[Columns: tuple[Any, ...]](columns: Columns, *shape: int) -> Columns:
    return mapped(lambda column: column.unflatten(0, shape), columns)


def unbind[Columns: tuple[Any, ...]](columns: Columns) -> Iterator[Columns]:
    """The slices along the first dimension, such as one batch for each update."""
    return (select(columns, i) for i in range(len(columns[0])))
