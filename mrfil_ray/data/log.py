"""A recording as its logger wrote it: a row per step. Every reader ends with one."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Self

import numpy as np

from mrfil_ray.data.frames import Frames

VECTORS = ("observations", "actions", "next_observations")
FLAGS = ("done", "terminals", "timeouts")
MARKS = ("success", "failure")
Place = Callable[[int], str]
"""Says where a row is in the file."""


class Trust(IntEnum):
    """How much a column's name and type say that it tells the time."""

    DOUBTFUL = 0
    """A bare `T`, or any other name on seconds or dates."""
    NAMED = 1
    SURE = 2
    """Named as a clock and holding dates, named as a step counter, or chosen by the user."""


@dataclass(frozen=True)
class Clock:
    name: str
    values: np.ndarray
    """Float64 in any unit, and NaN where a cell is empty."""
    trust: Trust
    counts: bool = False
    """It is a step counter, so that a step is known to be 1."""
    dates: bool = False


@dataclass(frozen=True)
class Log:
    data: dict[str, np.ndarray]
    """By role: the VECTORS as float32 rows, and one value per row of rewards, FLAGS and MARKS.

    With cameras, `frames` has each row's frame number in each, and `next_frames` if it is paired.
    """
    names: dict[str, list[str]]
    """The source's name for each column of a role, or one name for all of them."""
    place: Place = "row {} (from 0)".format
    episode: np.ndarray | None = None
    """The number of the row's episode, counted in the order that they first appear."""
    clocks: list[Clock] = field(default_factory=list)
    layout: dict[str, int] = field(default_factory=dict)
    action_layout: dict[str, int] = field(default_factory=dict)
    cameras: dict[str, Frames] = field(default_factory=dict)
    grouped: bool = False
    """The format itself keeps episodes apart, so their boundaries are beyond doubt."""
    lost: np.ndarray | None = None
    """Rows that may belong anywhere, such as those with an empty episode cell."""
    sections: np.ndarray | None = None
    """A number per row that changes where one log was appended to another."""
    outcomes: np.ndarray | None = None
    """An `Outcome` per episode, where the source has them apart from its rows."""
    source_rows: np.ndarray | None = None
    """Where each row was in the source, once any has been moved."""

    def __len__(self) -> int:
        return len(self.data["observations"])

    @property
    def paired(self) -> bool:
        """Each row holds its own next observation, so no order of rows can make a false step."""
        return "next_observations" in self.data

    def continued(self) -> np.ndarray:
        """Whether each paired row but the last has the next row's observation as its next one.

        Frames are read only where nothing else tells.
        """
        seen, following = self.data["observations"], self.data["next_observations"]
        same = np.asarray((following[:-1] == seen[1:]).all(1))
        if not seen.shape[1] and not self.grouped:
            for i, frames in enumerate(self.cameras.values()):
                numbers = self.data["next_frames"][:-1, i], self.data["frames"][1:, i]
                same &= np.equal(*map(frames.digests, numbers))
        return same

    def origins(self) -> np.ndarray:
        return np.arange(len(self)) if self.source_rows is None else self.source_rows

    def where(self, row: int | np.integer) -> str:
        return self.place(int(row if self.source_rows is None else self.source_rows[row]))

    def take(self, rows: np.ndarray) -> Self:
        return replace(
            self,
            data={role: values[rows] for role, values in self.data.items()},
            episode=None if self.episode is None else self.episode[rows],
            clocks=[replace(clock, values=clock.values[rows]) for clock in self.clocks],
            lost=None,
            sections=None if self.sections is None else self.sections[rows],
            source_rows=self.origins()[rows],
        )

    def same_episode(self) -> np.ndarray:
        """Whether each row but the last has the episode number of the next."""
        if self.episode is None:
            return np.ones(len(self) - 1, bool)
        return np.asarray(self.episode[1:] == self.episode[:-1])
