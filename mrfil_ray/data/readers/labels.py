"""Turns the columns that say where a row belongs, and how it went, into parts of a log."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mrfil_ray.data.log import MARKS, Clock, Log, Trust
from mrfil_ray.data.readers.columns import trust
from mrfil_ray.data.reading import Reading
from mrfil_ray.errors import UserError

LABELS = ("episode", "step", "time", *MARKS)
"""Roles whose cells may be text. Pandas is loaded only for those."""
Labels = Mapping[tuple[str, str], np.ndarray]
"""A value per row, by role and name."""


def labelled(log: Log, labels: Labels, reading: Reading, decimal: str = ".") -> Log:
    clocks = []
    for (role, name), column in labels.items():
        if role == "episode":
            from mrfil_ray.data.readers.cells import episode_numbers

            episode, lost = episode_numbers(column)
            log = replace(log, episode=episode, lost=lost)
        elif role in MARKS:
            if (values := as_marks(role, name, column, reading, decimal)) is not None:
                log.data[role] = values
        else:
            clocks.append(as_clock(role, name, column, role in reading.options.columns, decimal))
    return replace(log, clocks=clocks)


def as_marks(
    role: str, name: str, column: np.ndarray, reading: Reading, decimal: str = "."
) -> np.ndarray | None:
    """1, 0 or NaN. None for a column that holds something else, such as a score."""
    if column.dtype.kind not in "biuf":
        from mrfil_ray.data.readers.cells import marks

        column = marks(column, decimal)
    values = column.astype(np.float32)
    if ((values == 0) | (values == 1) | np.isnan(values)).all():
        reading.take(role, [name])
        return values
    if role in reading.options.columns:
        raise UserError(f"'{name}' must be 0 or 1, true or false, or success or failure.")
    reading.ignore([name])
    return None


def as_clock(role: str, name: str, column: np.ndarray, chosen: bool, decimal: str) -> Clock:
    if column.dtype.kind in "biuf":
        values, dates = column.astype(np.float64, copy=False), False
    else:
        from mrfil_ray.data.readers.cells import seconds

        values, dates = seconds(column, decimal)
    possible = chosen or dates or role == "step" or trust(name) is not None
    if not possible or not np.isfinite(values.sum()):
        values = np.where(np.isfinite(values) & possible, values, np.nan)
    if chosen and np.isnan(values).all():
        raise UserError(f"'{name}' holds no numbers, dates or times, so it is no {role}.")
    named = Trust.NAMED if role == "step" else trust(name) or Trust.DOUBTFUL
    counts = role == "step" and trust(name) is None and not dates
    counts = counts and (column.dtype.kind in "iu" or not (values % 1 > 0).any())
    sure = chosen or counts or (dates and named == Trust.NAMED)
    return Clock(name, values, Trust.SURE if sure else named, counts, dates)
