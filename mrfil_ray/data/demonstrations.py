"""The one type behind every source of demonstrations."""

import hashlib
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from mrfil_ray.data.episodes import Episodes, Outcome, Source
from mrfil_ray.data.frames import Frames, shared
from mrfil_ray.data.noise import white_noise
from mrfil_ray.data.values import same_length
from mrfil_ray.errors import UserError

ROWS = ("observations", "actions", "next_observations", "terminals", "timeouts", "rewards")
PER_EPISODE = ("returns", "outcomes")
LAST = ("last_observations", "last_actions", "last_rows")
FRAMES = ("frames", "next_frames", "last_frames")


class NoTransitions(UserError):
    """A source that is empty or too short, which in a folder is an aborted take."""


@dataclass(frozen=True, eq=False, repr=False)
class Demonstrations:
    """Whole transitions, one to a row, in the environment's units. Rows need not be consecutive.

    An episode's last row is marked in `terminals` if it terminated, and in `timeouts` if it was
    cut off or the recording doesn't say. `actions` has no columns where none were recorded.
    `observations` holds only vectors, so it has none where there are only cameras.
    """

    observations: np.ndarray
    actions: np.ndarray
    next_observations: np.ndarray
    terminals: np.ndarray
    timeouts: np.ndarray
    rewards: np.ndarray | None = None
    returns: np.ndarray | None = None
    """Of each whole episode, rows that were left out included."""
    layout: dict[str, int] = field(default_factory=dict)
    """The keys of Dict or Tuple observations and their sizes, in column order."""
    clean_spread: np.ndarray | None = None
    """Of each column without noise, where the recording was made under relative state noise."""
    time: np.ndarray | None = None
    """Each row's step number within its episode, where the recording tells it."""
    outcomes: np.ndarray | None = None
    """The `Outcome` of each episode, where the recording tells any."""
    last_observations: np.ndarray | None = None
    last_actions: np.ndarray | None = None
    """Actions that no recorded observation follows, and where each was taken."""
    last_rows: np.ndarray | None = None
    """The row that each of those actions comes after. Default: each episode's last."""
    observation_names: tuple[str, ...] = ()
    action_names: tuple[str, ...] = ()
    """A name for each column, or none at all."""
    notes: tuple[str, ...] = ()
    """What the reader did and left out, as sentences."""
    action_layout: dict[str, int] = field(default_factory=dict)
    """The keys of Dict or Tuple actions and their sizes, in column order."""
    cameras: dict[str, Frames] = field(default_factory=dict)
    """By their keys in the observations."""
    frames: np.ndarray | None = None
    next_frames: np.ndarray | None = None
    last_frames: np.ndarray | None = None
    """The frame number in each camera, for each row of the observations of the same name."""

    def __post_init__(self) -> None:
        count = len(self.observations)
        if not count:
            raise NoTransitions("There is no whole transition: an episode needs two observations.")
        for name, column in self.columns().items():
            same_length(name, column, count)
        if self.next_observations.shape != self.observations.shape:
            raise UserError(
                f"observations have {self.observations.shape[1]} columns, "
                f"but next_observations have {self.next_observations.shape[1]}."
            )
        timeouts = self.timeouts & ~self.terminals
        timeouts[-1] = not self.terminals[-1]
        object.__setattr__(self, "timeouts", timeouts)
        if self.returns is None and self.rewards is not None:
            object.__setattr__(self, "returns", episode_sums(self.rewards, self.starts))
        if self.returns is not None:
            same_length("episode_returns", self.returns, len(self.ends))
            if not np.isfinite(self.returns).all():
                raise UserError("episode_returns holds NaN or infinity.")
        if (spread := self.clean_spread) is not None:
            sound = (spread >= 0) & (spread < np.inf)
            if spread.shape != self.observations.shape[1:] or not sound.all():
                raise UserError("clean_spread needs a value of 0 or more per observation column.")
        if self.time is not None:
            same_length("step_numbers", self.time, count)
        if self.outcomes is not None:
            same_length("outcomes", self.outcomes, len(self.ends))
        if self.last_actions is not None and self.last_rows is None:
            object.__setattr__(self, "last_rows", self.ends - 1)
        if self.last_rows is not None:
            for name in LAST:
                same_length(name, getattr(self, name), len(self.last_rows))
            if (self.last_rows >= count).any():
                raise UserError("last_rows names rows that are not there. Was it cut short?")
        self.check_frames()

    def check_frames(self) -> None:
        sizes = [len(frames) for frames in self.cameras.values()]
        rows = (self.observations, self.next_observations, self.last_rows)
        for name, beside in zip(FRAMES, rows, strict=True):
            if not sizes or beside is None:
                object.__setattr__(self, name, None)
            elif np.shape(numbers := getattr(self, name)) != (len(beside), len(sizes)):
                raise UserError(f"{name} needs a frame number for each row and camera.")
            elif ((numbers < 0) | (numbers >= sizes)).any():
                raise UserError(f"{name} names frames that are not there. Was it cut short?")

    def __len__(self) -> int:
        return len(self.observations)

    def __repr__(self) -> str:
        return f"Demonstrations({len(self.ends)} episodes, {len(self)} transitions)"

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # RLlib copies its config many times over.

    @cached_property
    def ends(self) -> np.ndarray:
        """One past each episode's last row."""
        return np.flatnonzero(self.terminals | self.timeouts) + 1

    @property
    def starts(self) -> np.ndarray:
        return np.concatenate([[0], self.ends[:-1]])

    @property
    def lengths(self) -> np.ndarray:
        return self.ends - self.starts

    @property
    def has_actions(self) -> bool:
        return self.actions.shape[1] > 0

    @property
    def mean_return(self) -> float | None:
        return None if self.returns is None else float(self.returns.mean())

    @property
    def success_rate(self) -> float | None:
        """Among the episodes whose outcome is known."""
        outcomes = self.known_outcomes()
        known = outcomes[outcomes != Outcome.UNKNOWN]
        return float(np.mean(known == Outcome.SUCCESS)) if len(known) else None

    @cached_property
    def episodes(self) -> Episodes:
        """What methods learn from, so without the environment's reward."""
        count, lengths = len(self.ends), self.lengths
        return Episodes(
            **{name: getattr(self, name) for name in ROWS[:5]},
            episode=np.repeat(np.arange(count, dtype=np.int32), lengths),
            time=self.step_numbers(),
            source=np.broadcast_to(np.uint8(Source.DEMONSTRATOR), len(self)),
            outcome=np.repeat(self.known_outcomes(), lengths),
            last_observations=self.last_observations,
            last_actions=self.last_actions,
            last_rows=self.last_rows,
        )

    def known_outcomes(self) -> np.ndarray:
        if self.outcomes is None:
            return np.full(len(self.ends), Outcome.UNKNOWN, np.int8)
        return self.outcomes.astype(np.int8)

    def step_numbers(self) -> np.ndarray:
        """A recording with no clock shows a gap only by a row that starts elsewhere.

        Its length is unknown, and is counted as one step.
        """
        if self.time is not None:
            return self.time
        gaps = (self.next_observations[:-1] != self.observations[1:]).any(1)
        if self.frames is not None and self.next_frames is not None:
            gaps |= (self.next_frames[:-1] != self.frames[1:]).any(1)
        elapsed = np.concatenate([[0], np.cumsum(1 + gaps)])
        return (elapsed - np.repeat(elapsed[self.starts], self.lengths)).astype(np.int32)

    @property
    def consecutive(self) -> bool:
        return not self.episodes.thinned

    @cached_property
    def sensor_noise(self) -> list[float] | None:
        """Each column's estimated white noise, if it is heavy."""
        return white_noise(self.episodes)

    @cached_property
    def digest(self) -> str:
        """SHA-256 of what can be learned from, frames aside, whichever format it came in."""
        digest = hashlib.sha256()
        for name in ROWS[:5]:
            column = np.ascontiguousarray(getattr(self, name))
            digest.update(repr(column.shape).encode())
            digest.update(column.data)
        return digest.hexdigest()

    def columns(self) -> dict[str, np.ndarray]:
        return {name: column for name in ROWS if (column := getattr(self, name)) is not None}

    def frame_numbers(self) -> dict[str, np.ndarray]:
        return {name: numbers for name in FRAMES if (numbers := getattr(self, name)) is not None}

    def with_cameras(self, names: Sequence[str]) -> Self:
        """Only those cameras, in that order."""
        if list(names) == (own := list(self.cameras)):
            return self
        at = [own.index(name) for name in names]
        kept: dict[str, Any] = {k: v[:, at] for k, v in self.frame_numbers().items()}
        return replace(self, cameras={name: self.cameras[name] for name in names}, **kept)

    def without_spare_frames(self) -> Self:
        """The cameras keep only the frames that some row has, which are numbered anew."""
        if not self.cameras:
            return self
        cameras: dict[str, Frames] = {}
        numbers: dict[str, Any] = {k: v.copy() for k, v in self.frame_numbers().items()}
        for i, (name, frames) in enumerate(self.cameras.items()):
            used = np.sort(np.concatenate([own[:, i] for own in numbers.values()]))
            used = used[np.diff(used, prepend=-1) > 0]  # Several times faster than np.unique.
            cameras[name] = frames.take(used)
            for own in numbers.values():
                own[:, i] = np.searchsorted(used, own[:, i])
        return replace(self, cameras=cameras, **numbers)

    def sample(self, most: int = 100_000) -> np.ndarray | slice:
        """Rows to take statistics from: all of them, or a fixed random choice."""
        if len(self) <= most:
            return slice(None)
        return np.sort(np.random.default_rng(0).integers(len(self), size=most))

    def first(self, episodes: int) -> Self:
        if episodes > len(self.ends):
            raise UserError(f"Asked for {episodes} episodes, but there are only {len(self.ends)}.")
        return self.keep(np.arange(len(self)) < self.ends[episodes - 1])

    def keep(self, rows: np.ndarray) -> Self:
        """Only the marked rows. An episode that loses its last row is cut off, and not terminated.

        Step numbers, returns and outcomes stay as they were recorded.
        """
        kept: dict[str, Any] = {name: column[rows] for name, column in self.columns().items()}
        counts = np.add.reduceat(rows, self.starts, dtype=np.int64)
        kept["timeouts"][np.cumsum(counts[counts > 0]) - 1] = True
        kept["time"] = self.step_numbers()[rows]
        for name in PER_EPISODE:
            if (values := getattr(self, name)) is not None:
                kept[name] = values[counts > 0]
        stays = rows[:0] if self.last_rows is None else rows[self.last_rows]
        for name, numbers in self.frame_numbers().items():
            kept[name] = numbers[stays if name == "last_frames" else rows]
        if self.last_rows is not None:
            kept |= {name: getattr(self, name)[stays] for name in LAST}
            kept["last_rows"] = np.cumsum(rows)[kept["last_rows"]] - 1
        return replace(self, **kept).without_spare_frames()

    def noting(self, *notes: str) -> Self:
        """With more notes. It shares the arrays, which are not validated again."""
        noted = copy(self)
        object.__setattr__(noted, "notes", tuple(dict.fromkeys((*self.notes, *notes))))
        return noted

    def thinned(self, one_in: int) -> Self:
        """Counted back from each episode's end, so that a termination stays on its own row."""
        to_go = np.repeat(self.ends, self.lengths) - np.arange(1, len(self) + 1)
        return self.keep(to_go % one_in == 0)

    @staticmethod
    def join(parts: Sequence[Demonstrations]) -> Demonstrations:
        """With the cameras that they all have."""
        if len(parts) == 1:
            return parts[0]
        joined: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts])
            for name in (*ROWS, "returns")
            if all(getattr(part, name) is not None for part in parts)
        }
        if spreads := [part.clean_spread for part in parts if part.clean_spread is not None]:
            joined["clean_spread"] = np.mean(spreads, 0)
        if any(part.time is not None for part in parts):
            joined["time"] = np.concatenate([part.step_numbers() for part in parts])
        if any(part.outcomes is not None for part in parts):
            joined["outcomes"] = np.concatenate([part.known_outcomes() for part in parts])
        offsets = np.cumsum([0, *map(len, parts[:-1])])
        last = [
            (part.last_observations, part.last_actions, part.last_rows + offset)
            for part, offset in zip(parts, offsets, strict=True)
            if part.last_rows is not None
        ]
        joined |= zip(LAST, map(np.concatenate, zip(*last, strict=True)), strict=False)
        joined = {"rewards": None, "returns": None} | joined
        return replace(parts[0], **joined, **joined_cameras(parts))


def joined_cameras(parts: Sequence[Demonstrations]) -> dict[str, Any]:
    names, _ = shared([part.cameras for part in parts])
    numbers: dict[str, list[np.ndarray]] = {}
    before = np.zeros(len(names), np.int64)
    for part in parts if names else ():
        for key, own in part.with_cameras(names).frame_numbers().items():
            numbers.setdefault(key, []).append(own + before)
        before += [len(part.cameras[name]) for name in names]
    cameras = {name: Frames.join([part.cameras[name] for part in parts]) for name in names}
    return {"cameras": cameras} | {key: np.concatenate(own) for key, own in numbers.items()}


def episode_sums(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    return np.add.reduceat(values, starts).astype(np.float64)
