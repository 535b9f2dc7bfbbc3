"""The record of every real step, written as it is taken."""

import itertools
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import gymnasium as gym
import numpy as np

from mrfil_ray.data.episodes import Episodes, Outcome, Source
from mrfil_ray.errors import Interrupted
from mrfil_ray.policies.load import load_policy
from mrfil_ray.runs.plan import Plan

SEGMENT_ROWS = 10_000


def row_type(plan: Plan) -> np.dtype[np.void]:
    """What is known before the step comes first, up to `next_observation`."""
    states, actions = plan.env_spec.states, len(plan.env_spec.low)
    return np.dtype(
        [
            ("observation", "<f4", (states,)),
            ("action", "<f4", (actions,)),
            ("label", "<f4", (plan.label_size,)),
            ("step", "<i4"),
            ("next_observation", "<f4", (states,)),
            ("reward", "<f4"),
            ("terminal", "?"),
            ("timeout", "?"),
        ]
    )


def segments(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.bin"))


def read_rows(folder: Path, plan: Plan) -> np.ndarray:
    kind = row_type(plan)
    parts = [np.fromfile(p, kind, p.stat().st_size // kind.itemsize) for p in segments(folder)]
    return np.concatenate([np.empty(0, kind), *parts])


def episodes_of(rows: np.ndarray) -> Episodes:
    return Episodes(
        rows["observation"],
        rows["action"],
        rows["next_observation"],
        rows["terminal"],
        rows["timeout"],
        episode=np.cumsum(rows["step"] == 0),
        time=rows["step"],
        source=np.full(len(rows), Source.LEARNER),
        outcome=np.full(len(rows), Outcome.UNKNOWN),
        rewards=rows["reward"],
        labels=rows["label"] if rows["label"].size else None,
    )


def count_rows(folder: Path, plan: Plan) -> tuple[int, int]:
    """Whole rows, and steps that were begun but whose outcome was never written."""
    counts = [divmod(p.stat().st_size, row_type(plan).itemsize) for p in segments(folder)]
    return sum(whole for whole, _ in counts), sum(rest > 0 for _, rest in counts)


def flush_to_disk(folder: Path) -> None:
    for path in segments(folder)[-8:]:
        with path.open("rb") as file:
            os.fsync(file.fileno())


class Journal(gym.Wrapper[np.ndarray, np.ndarray, np.ndarray, np.ndarray]):
    """The training environment. Half of each row is written before its step, and half after."""

    def __init__(self, plan: Plan, folder: Path) -> None:
        self.flat = plan.recipe.make()
        super().__init__(self.flat)
        self.folder, self.row = folder, np.zeros((), row_type(plan))
        self.before = self.row.dtype.fields["next_observation"][1]  # type: ignore[index]
        self.expert = load_policy(plan.settings.expert, self.flat) if plan.label_size else None  # type: ignore[attr-defined]
        self.file: BinaryIO | None = None
        self.rows: list[bytes] = []
        self.rng: np.random.Generator = np.random.default_rng()
        self.seeded = self.stopping = self.at_episode_end = False
        self.expert_share = 0.0
        """How often the expert's action is taken in place of the learner's."""
        self.cut: int | None = None
        """A step number after which episodes are cut off."""

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        seed, self.seeded = None if self.seeded else int(self.rng.integers(2**31)), True
        self.observation = self.env.reset(seed=seed)[0]
        return self.observation, {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if self.stopping:
            raise Interrupted
        row, number = self.row, self.flat.elapsed
        if self.expert:
            label = self.expert(self.observation, number)
            row["label"] = label = label.clip(self.flat.env_spec.low, self.flat.env_spec.high)
            action = label if self.rng.random() < self.expert_share else action
        row["observation"], row["action"], row["step"] = self.observation, action, number
        self.append(row.tobytes()[: self.before])
        self.observation, reward, terminated, truncated, _ = self.flat.step(action)
        truncated = not terminated and (truncated or number == self.cut)
        row["next_observation"], row["reward"] = self.observation, reward
        row["terminal"], row["timeout"] = terminated, truncated
        self.rows.append(row.tobytes())
        self.append(self.rows[-1][self.before :])
        self.at_episode_end = terminated or truncated
        return self.observation, reward, terminated, truncated, {}

    def append(self, data: bytes) -> None:
        if self.file is None or self.file.tell() == SEGMENT_ROWS * self.row.itemsize:
            self.open_segment()
        assert self.file
        self.file.write(data)
        self.file.flush()

    def open_segment(self) -> None:
        """Never an old file: its last row may be torn."""
        if self.file:
            self.file.close()
        self.folder.mkdir(exist_ok=True)
        for number in itertools.count(len(segments(self.folder))):
            with suppress(FileExistsError):  # Another env runner of this run took the name.
                self.file = (self.folder / f"{number:06d}.bin").open("xb")
                return

    def drain(self) -> np.ndarray:
        rows, self.rows = self.rows, []
        return np.frombuffer(b"".join(rows), self.row.dtype)

    def close(self) -> None:
        super().close()
        if self.file:
            self.file.close()
