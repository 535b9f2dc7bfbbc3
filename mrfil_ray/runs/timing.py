"""How well a run keeps to its clock. The env runner counts it in a file, which outlasts a kill."""

import math
import signal
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple, dataclass, fields
from pathlib import Path
from typing import Self

from mrfil_ray.envs.clock import Clock
from mrfil_ray.settings import RunSettings

TIMING_FILE = "timing.tally"
LATE = 1.5
"""A step is late if it begins this many periods after the one before, and so misses its turn."""


@dataclass
class Timing:
    """Of training and evaluation alike. Times of day are readings of `time.monotonic`."""

    steps: float = 0
    late_steps: float = 0
    busy_s: float = 0
    idle_s: float = 0
    weights_version: float = 0
    launched: float = math.nan
    """When the run was last started or resumed. The two below count from then."""
    first_step_s: float = math.nan
    free_at: float = math.nan

    @classmethod
    def read(cls, folder: Path) -> Self:
        stored = path.read_bytes() if (path := folder / TIMING_FILE).exists() else b""
        return cls(*PACKED.unpack(stored)) if len(stored) == PACKED.size else cls()

    def occupy(self, began: float, ended: float) -> None:
        """The environment was stepping or resetting. Nothing counts before the first step."""
        if not math.isnan(self.free_at):
            self.idle_s += max(began - self.free_at, 0)
            self.busy_s += ended - max(began, self.free_at)
            self.free_at = ended

    def figures(self) -> dict[str, float | None]:
        """None for a run that has taken no step on the clock."""
        figures = {
            "late_steps": int(self.late_steps),
            "late_share": self.late_steps / max(self.steps, 1),
            "idle_share": self.idle_s / ((self.idle_s + self.busy_s) or 1),
            "first_step_s": round(self.first_step_s, 2),
            "weights_version": int(self.weights_version),
        }
        return {name: value if self.steps else None for name, value in figures.items()}


PACKED = struct.Struct(f"<{len(fields(Timing))}d")


@contextmanager
def deadline(seconds: float) -> Iterator[None]:
    """The kernel ends the process after that long, as no handler runs while a driver blocks."""
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


class RunnerClock(Clock):
    """Also keeps the run's `Timing`, and gives each call a deadline."""

    def __init__(self, settings: RunSettings, folder: Path, launched: float) -> None:
        super().__init__(settings.control_hz)
        self.settings, self.launched, self.path = settings, launched, folder / TIMING_FILE
        self.timing, self.last_step = Timing.read(folder), math.nan
        if self.timing.launched != launched:
            self.timing.free_at = math.nan
        folder.mkdir(exist_ok=True)
        self.path.touch()

    @contextmanager
    def resetting(self) -> Iterator[None]:
        with super().resetting(), deadline(self.settings.reset_timeout):
            began = time.monotonic()
            yield
        self.timing.occupy(began, time.monotonic())
        self.last_step = math.nan

    @contextmanager
    def stepping(self) -> Iterator[None]:
        with super().stepping(), deadline(self.settings.step_timeout + self.period):
            began = time.monotonic()
            yield
        timing = self.timing
        if timing.launched != self.launched:
            timing.launched, timing.free_at = self.launched, began
            timing.first_step_s = began - self.launched
        timing.steps += 1
        timing.late_steps += began - self.last_step > LATE * self.period
        self.last_step = began
        timing.occupy(began, max(time.monotonic(), max(began, timing.free_at) + self.period))
        with self.path.open("r+b") as file:
            file.write(PACKED.pack(*astuple(timing)))
