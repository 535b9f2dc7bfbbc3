"""The files that hold every real step of a run."""

import itertools
import os
from contextlib import suppress
from enum import IntEnum
from pathlib import Path
from typing import BinaryIO

import numpy as np

from mrfil_ray import files
from mrfil_ray.data.episodes import Source
from mrfil_ray.envs.cameras import Shots
from mrfil_ray.runs.film import tar_entries
from mrfil_ray.runs.plan import Plan

SEGMENT_ROWS = 10_000
EVALUATION_TALLY, LOST_TALLY = "evaluation.tally", "lost.tally"
"""Files that grow by a byte per step, so that a kill loses none of the count."""
NOTE = np.dtype(
    [
        ("round", "<i8"),  # The run's step count when the step was requested.
        ("runner", "<i2"),
        ("source", "u1"),
        ("outcome", "i1"),  # On an episode's last step.
        ("end", "u1"),
    ]
)
"""What NAME.notes holds of each row in NAME.bin."""
NOT_KEPT = -2
"""The outcome in a row that has no note."""


class End(IntEnum):
    """How an episode ended at a row."""

    NONE = 0
    """It went on, or the run cut it for reasons of its own."""
    WHOLE = 1
    GIVEN_UP = 2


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


def noted_type(row: np.dtype[np.void]) -> np.dtype[np.void]:
    return np.dtype(row.descr + NOTE.descr)


def read_rows(folder: Path, plan: Plan) -> np.ndarray:
    """Every whole row with its note, in the order in which they are learned from."""
    kind = row_type(plan)
    parts = [np.empty(0, noted_type(kind)), *(read_segment(p, kind) for p in segments(folder))]
    rows = np.concatenate(parts)
    unnoted = rows["outcome"] == NOT_KEPT  # They stay behind the rows of earlier files.
    rows["round"][unnoted] = np.maximum.accumulate(rows["round"])[unnoted]
    order = np.lexsort((rows["runner"], rows["round"]))
    return rows if (np.diff(order) > 0).all() else rows[order]


def rows_after(folder: Path, plan: Plan, known: int) -> np.ndarray:
    """The rows that one env runner has added since the journal held `known`."""
    kind, parts = row_type(plan), []
    for path in segments(folder):
        count = path.stat().st_size // kind.itemsize
        if count > known:
            parts.append(read_segment(path, kind, known)[: count - known])
        known = max(known - count, 0)
    return np.concatenate([np.empty(0, noted_type(kind)), *parts])


def read_segment(path: Path, kind: np.dtype[np.void], start: int = 0) -> np.ndarray:
    """Format 3 kept no notes, and a file may have lost its last ones."""

    def whole(file: Path, of: np.dtype[np.void]) -> np.ndarray:
        count = (file.stat().st_size if file.exists() else 0) // of.itemsize - start
        if count <= 0:
            return np.empty(0, of)
        return np.fromfile(file, of, count, offset=start * of.itemsize)

    stored = whole(path, kind)
    notes = whole(path.with_suffix(".notes"), NOTE)[: len(stored)]
    rows = np.zeros(len(stored), noted_type(kind))
    rows[names(kind)], rows["outcome"] = stored, NOT_KEPT
    rows["source"], rows["end"] = Source.LEARNER, stored["terminal"] | stored["timeout"]
    if stored["label"].size:
        rows["source"][(stored["action"] == stored["label"]).all(1)] = Source.DEMONSTRATOR
    rows[names(NOTE)][: len(notes)] = notes
    if len(notes):
        rows["runner"][len(notes) :] = notes["runner"][-1]
    return rows


def add_segment(folder: Path, plan: Plan, rows: np.ndarray) -> None:
    """Steps that another run took, or another copy of this one."""
    path = folder / f"{len(segments(folder)):06d}.bin"
    for file, kind in ((path.with_suffix(".notes"), NOTE), (path, row_type(plan))):
        files.write(file, rows[names(kind)].astype(kind).tobytes())


def names(kind: np.dtype[np.void]) -> list[str]:
    return list(kind.names or ())


def lacks_segments(folder: Path) -> bool:
    """Whether whole files are gone, as after a copy that did not finish."""
    found = segments(folder)
    last = max((int(path.stem) for path in [*found, *folder.glob("*.notes")]), default=0)
    return len(found) <= last


def count_rows(folder: Path, plan: Plan) -> tuple[int, int]:
    """Whole rows, and steps that were begun but whose outcome was never written."""
    counts = [divmod(p.stat().st_size, row_type(plan).itemsize) for p in segments(folder)]
    return sum(whole for whole, _ in counts), sum(rest > 0 for _, rest in counts)


def ends_torn(folder: Path, plan: Plan) -> bool:
    return segments(folder)[-1].stat().st_size % row_type(plan).itemsize > 0


def tally(folder: Path, name: str) -> int:
    return (folder / name).stat().st_size if (folder / name).exists() else 0


def add_to_tally(folder: Path, name: str, steps: int) -> None:
    with (folder / name).open("ab") as file:
        file.write(b"." * steps)


def flush_to_disk(folder: Path) -> None:
    for path in segments(folder)[-8:]:
        for part in folder.glob(f"{path.stem}.*"):
            with part.open("rb") as file:
                os.fsync(file.fileno())


class JournalWriter:
    """Half of each row is written before its step, and half after, so a lost step shows."""

    def __init__(self, folder: Path, plan: Plan) -> None:
        self.folder, self.kind = folder, row_type(plan)
        self.half = self.kind.fields["next_observation"][1]  # type: ignore[index]
        self.files: list[BinaryIO] = []
        self.written = SEGMENT_ROWS
        self.beside = [".notes", ".tar"] if plan.env_spec.cameras else [".notes"]

    def begin(self, row: np.ndarray, frames: Shots) -> None:
        if self.written == SEGMENT_ROWS:
            self.open_segment()
        if frames and row["step"] == 0:
            self.append(2, tar_entries(self.written, "before", frames))
        self.append(0, row.tobytes()[: self.half])

    def finish(self, row: np.ndarray, frames: Shots) -> None:
        if frames:
            self.append(2, tar_entries(self.written, "after", frames))
        self.append(1, row.tobytes()[self.kind.itemsize :])
        self.files[0].seek(-self.half, os.SEEK_CUR)  # An intervention changes the action.
        self.append(0, row.tobytes()[: self.kind.itemsize])
        self.written += 1

    def append(self, file: int, data: bytes) -> None:
        self.files[file].write(data)
        self.files[file].flush()

    def open_segment(self) -> None:
        """Never an old file: its last row may be torn."""
        self.close()
        self.folder.mkdir(exist_ok=True)
        for number in itertools.count(len(segments(self.folder))):
            with suppress(FileExistsError):  # Another env runner of this run took the name.
                path = self.folder / f"{number:06d}.bin"
                self.files = [
                    path.open("xb"),
                    *(path.with_suffix(s).open("wb") for s in self.beside),
                ]
                self.written = 0
                return

    def close(self) -> None:
        for file in self.files:
            file.close()
