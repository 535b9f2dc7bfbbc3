"""The episode store: demonstrations and a run's own steps, in one form."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from enum import IntEnum
from pathlib import Path
from typing import Any, Self

import numpy as np

from mrfil_ray import files

UNPAIRED = ("last_observations", "last_actions", "last_rows")


class Source(IntEnum):
    DEMONSTRATOR = 0
    LEARNER = 1
    INTERVENTION = 2


class Outcome(IntEnum):
    UNKNOWN = -1
    FAILURE = 0
    SUCCESS = 1


@dataclass(frozen=True, eq=False, repr=False)
class Episodes:
    """Transitions, one to a row, in the environment's units. Arrays may be mapped from disk.

    Rows need not be consecutive: `episode` and `time` say which are.
    """

    observations: np.ndarray
    actions: np.ndarray
    """With no columns where none were recorded."""
    next_observations: np.ndarray
    terminals: np.ndarray
    timeouts: np.ndarray
    episode: np.ndarray
    """The number of the row's episode."""
    time: np.ndarray
    """The number of the row's step within its episode."""
    source: np.ndarray
    outcome: np.ndarray
    """The `Outcome` of the row's episode, where that had ended when the row was read."""
    rewards: np.ndarray | None = None
    task_rewards: np.ndarray | None = None
    """The environment's own, where `rewards` have been replaced and a method adds them."""
    labels: np.ndarray | None = None
    """An expert's action for each observation, as DAgger asks for."""
    last_observations: np.ndarray | None = None
    last_actions: np.ndarray | None = None
    """Actions that no recorded observation follows, and where each was taken. They are no rows."""
    last_rows: np.ndarray | None = None
    """The row that each of those comes after, until rows are taken."""

    def __len__(self) -> int:
        return len(self.observations)

    def arrays(self) -> dict[str, np.ndarray]:
        present = ((field.name, getattr(self, field.name)) for field in fields(self))
        return {name: array for name, array in present if array is not None}

    def take(self, rows: np.ndarray | slice) -> Self:
        taken: dict[str, Any] = {k: v[rows] for k, v in self.arrays().items() if k not in UNPAIRED}
        return replace(self, **taken)

    def subsample(self, most: int) -> Self:
        """At most `most` rows, spread over all of them, and always the same."""
        if len(self) <= most:
            return self
        # Random rather than strided, which could fall in step with the episodes' length.
        return self.take(np.sort(np.random.default_rng(0).integers(len(self), size=most)))

    def spans(self) -> tuple[np.ndarray, np.ndarray]:
        """Each episode's first row, and one past its last. Its rows must lie together."""
        starts = np.flatnonzero(np.diff(self.episode, prepend=-1))
        return starts, np.append(starts[1:], len(self))

    def follows(self) -> np.ndarray:
        """Whether each row but the last is followed by the next step of its episode."""
        return np.asarray((np.diff(self.episode) == 0) & (np.diff(self.time) == 1))

    def later(self, steps: int) -> np.ndarray:
        """For each row, the one that many steps on, or else the last that goes on from it."""
        rows, ends = np.arange(len(self)), np.flatnonzero(np.r_[~self.follows(), True])
        return np.asarray(np.minimum(rows + steps, ends[np.searchsorted(ends, rows)]))

    @property
    def thinned(self) -> bool:
        """Whether most rows lack the step that came next in their episode."""
        return bool(2 * self.follows().sum() < (np.diff(self.episode) == 0).sum())

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Episodes keep their numbers, so the parts must come from one source."""
        arrays = [part.arrays() for part in parts]
        return cls(**{name: np.concatenate([a[name] for a in arrays]) for name in arrays[0]})

    @classmethod
    def empty(cls) -> Self:
        rows, flags, numbers = np.zeros((0, 0), np.float32), np.zeros(0, bool), np.zeros(0, int)
        return cls(rows, rows, rows, flags, flags, numbers, numbers, numbers, numbers)

    def save(self, folder: Path) -> None:
        """As an .npy file per array. Those that are there already are left."""
        for name, array in self.arrays().items():
            if not (path := folder / f"{name}.npy").exists():
                with files.replacing(path) as file:
                    np.save(file, array)

    @classmethod
    def open(cls, folder: Path) -> Self:
        """In memory that all the processes on a machine share."""
        names = [field.name for field in fields(cls) if (folder / f"{field.name}.npy").exists()]
        return cls(**dict(zip(names, files.mapped(folder, names), strict=True)))
