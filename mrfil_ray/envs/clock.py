"""Holding an environment to a control rate."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

JITTER = 0.25
"""The longest delay that the next step makes up for, as a share of a period."""


class Clock:
    """Steps begin a period apart, so an environment that sleeps in `step` waits no second time."""

    def __init__(self, hz: float | None = None) -> None:
        self.period = 1 / hz if hz else 0.0
        self.due = math.nan
        """When the episode's next step is. Its first comes at once."""

    def wait(self) -> None:
        if (early := self.due - time.monotonic()) > 0:
            time.sleep(early)

    @contextmanager
    def resetting(self) -> Iterator[None]:
        self.wait()
        self.due = math.nan
        yield

    @contextmanager
    def stepping(self) -> Iterator[None]:
        self.wait()
        now = time.monotonic()
        delay = 0.0 if math.isnan(self.due) else now - self.due
        self.due = now + self.period - (delay if delay < JITTER * self.period else 0)
        yield
