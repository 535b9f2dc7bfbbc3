"""What commands print, and keeping everything else off the terminal."""

import math
import os
import sys
from collections.abc import Iterator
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


def result(score: float | None, mean_return: float | None) -> str:
    if not figure(mean_return):
        return "not evaluated"
    text = f"return {figure(mean_return, 1 if abs(mean_return or 0) > 10 else 3)}"
    return f"score {figure(score, 2)} ({text})" if figure(score) else text
