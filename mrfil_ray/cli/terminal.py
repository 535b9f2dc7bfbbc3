"""What commands print, and keeping everything else off the terminal."""

import logging
import math
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from rich.console import Console


def console(file: IO[str] | None = None) -> Console:
    """Prints users' text as it is, and leaves long lines whole."""
    plain = Console(file=file, markup=False, highlight=False, emoji=False, soft_wrap=True)
    if not plain.is_terminal:
        plain.width = 160
    return plain


class Lasting:
    """An output that outlasts its terminal or pipe: what can't be written is dropped."""

    def __init__(self, file: IO[str]) -> None:
        self.file = file

    def write(self, text: str) -> None:
        try:
            self.file.write(text)
            self.file.flush()
        except OSError:
            with open(os.devnull, "w") as nowhere:
                os.dup2(nowhere.fileno(), self.file.fileno())

    def __getattr__(self, name: str) -> Any:
        return getattr(self.file, name)


@contextmanager
def chatter_to(log: Path | None) -> Iterator[Console]:
    """Send what this process and its children print to `log`, or with none to standard error.

    Yields the one way left to standard output.
    """
    sys.stdout.flush()
    with (
        open(os.dup(1), "w", encoding=sys.stdout.encoding, errors="replace") as out,
        open(os.dup(2), "w") as err,
        open(log or os.dup(2), "a") as sink,
    ):
        shown = console(out)
        if out.isatty() and all(size := os.get_terminal_size(out.fileno())):
            shown.size = size  # Rich would ask the standard streams, which are about to move.
        shown.file = Lasting(out)  # type: ignore[assignment]
        os.dup2(sink.fileno(), 1)
        os.dup2(sink.fileno(), 2)
        try:
            yield shown
        finally:
            sys.stdout.flush()
            sys.stderr.flush()
            os.dup2(out.fileno(), 1)
            os.dup2(err.fileno(), 2)


def figure(value: Any, digits: int = 0) -> str:
    return "" if value is None or math.isnan(value) else f"{value:,.{digits}f}"


def result(
    score: float | None,
    mean_return: float | None,
    rate: float | None = None,
    interval: Sequence[float] | None = None,
) -> str:
    """As in "success 0.67 (0.21 to 0.94), score 0.80 (return 2,672.0)"."""
    parts = []
    if figure(rate) and interval:
        parts.append(f"success {rate:.2f} ({interval[0]:.2f} to {interval[1]:.2f})")
    if figure(mean_return):
        text = f"return {figure(mean_return, 1 if abs(mean_return or 0) > 10 else 3)}"
        parts.append(f"score {figure(score, 2)} ({text})" if figure(score) else text)
    return ", ".join(parts) or "not measured"


@contextmanager
def warnings_to(out: Console) -> Iterator[None]:
    """Show the warnings that this package logs, which would otherwise go with the chatter."""

    class Shown(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            out.print(f"Warning: {record.getMessage()}")

    logger = logging.getLogger("mrfil_ray")
    logger.addHandler(handler := Shown(logging.WARNING))
    try:
        yield
    finally:
        logger.removeHandler(handler)
