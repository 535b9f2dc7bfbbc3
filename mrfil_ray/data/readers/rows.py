"""Where a table's episodes begin and end."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mrfil_ray.data.assemble import from_rows
from mrfil_ray.data.demonstrations import Demonstrations
from mrfil_ray.errors import UserError
from mrfil_ray.settings import DemoOptions

FLAGS = ("done", "terminals", "timeouts")
Place = Callable[[int], str]
"""Says where a row is in the file."""


@dataclass(frozen=True)
class Rows:
    data: dict[str, np.ndarray]
    episode: np.ndarray | None
    closing: np.ndarray
    """Rows that hold only an episode's last observation."""
    place: Place

    def in_order(self) -> Self:
        """Sorted by episode and step, where those two identify a row."""
        if self.episode is None:
            return self
        if "step" in self.data:
            step = self.data["step"][:, 0]
            forward = np.diff(self.episode)
            if (forward >= 0).all() and ((forward > 0) | (np.diff(step) > 0)).all():
                return self
            order = np.lexsort((step, self.episode))
            if ((np.diff(self.episode[order]) != 0) | (np.diff(step[order]) != 0)).all():
                return replace(
                    self,
                    data={role: values[order] for role, values in self.data.items()},
                    episode=self.episode[order],
                    closing=self.closing[order],
                    place=lambda row: self.place(order[row]),
                )
        runs = np.count_nonzero(np.diff(self.episode)) + 1
        if runs > self.episode.max() + 1 and runs > len(self.episode) / 2:
            raise UserError("Rows of different episodes are mixed. Add a 'step' column, or sort.")
        return self

    def flag(self, role: str) -> np.ndarray:
        """Moved on to the closing row, where one follows."""
        if role not in self.data:
            return np.zeros(len(self.closing), bool)
        raised = self.data[role][:, 0] != 0
        moved = raised & np.append(self.closing[1:], False)
        return (raised & ~moved) | np.roll(moved, 1)

    def ends(self, options: DemoOptions) -> np.ndarray:
        ends = self.flag("terminals") | self.flag("timeouts")
        if self.episode is not None:
            # Beside an episode column, flags may stay set while a goal is held.
            ends = np.append(np.diff(self.episode) != 0, True)
        else:
            ends |= self.flag("done")
        if "step" in self.data:
            ends[:-1] |= np.diff(self.data["step"][:, 0]) < 0
        marked = self.episode is not None or any(role in self.data for role in (*FLAGS, "step"))
        if not marked:
            ends |= self.closing
            if options.episode_length and len(ends) > options.episode_length + 1 and not ends.any():
                raise UserError(
                    f"It has {len(ends):,} rows, episodes last at most {options.episode_length}, "
                    "and no column says where they end. Add an 'episode' or 'done' column, or "
                    "name yours with --columns episode=NAME."
                )
        ends[-1] = True
        if (stray := self.closing & ~ends).any():
            place = self.place(int(stray.argmax()))
            raise UserError(f"{place}: the actions are empty or NaN in mid-episode.")
        return ends

    def transitions(self, options: DemoOptions, counted: bool) -> Demonstrations:
        """`done` may mean a time-out, so only an explicit flag marks a termination."""
        ends, data = self.ends(options), self.data
        demos = from_rows(
            data["observations"],
            data.get("actions"),
            data.get("next_observations"),
            self.flag("terminals") & ends,
            ends,
            data.get("rewards"),
        )
        if "next_observations" in data or not counted:
            return demos
        strides = np.diff(data["step"][:, 0])[~ends[:-1]]
        if (strides != 1).any():
            row = np.flatnonzero(~ends)[np.argmax(strides != 1)] + 1
            raise UserError(
                f"{self.place(row)}: the step does not follow the one before, whose "
                "next observation is therefore unknown. Add next_obs_0, next_obs_1, ... columns, "
                "or start a new episode there."
            )
        return demos
