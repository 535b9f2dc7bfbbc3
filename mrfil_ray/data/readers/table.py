"""Tables with a row per step, from CSV, Parquet or a DataFrame."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from mrfil_ray.data.assemble import assemble
from mrfil_ray.data.boundaries import jumps
from mrfil_ray.data.demonstrations import Demonstrations, NoTransitions
from mrfil_ray.data.log import VECTORS, Log, Place
from mrfil_ray.data.readers.cells import holds_dates, parse
from mrfil_ray.data.readers.columns import Found, described, layouts, report, roles
from mrfil_ray.data.readers.labels import LABELS, labelled
from mrfil_ray.data.reading import Reading
from mrfil_ray.data.values import single
from mrfil_ray.errors import UserError

Batch = dict[int, np.ndarray]
"""Some rows of the columns in use, by their positions."""


def in_use(found: Found) -> list[int]:
    return sorted({i for columns in found.values() for i in columns})


def from_frame(
    frame: pd.DataFrame,
    reading: Reading,
    lines: np.ndarray | None = None,
    decimal: str = ".",
    cut: bool = False,
) -> Demonstrations:
    """`lines` has each row's line number, if it came from text. `cut`: a last row was lost."""
    levels = [name for name in frame.index.names if name and name not in frame.columns]
    if levels:
        frame = frame.reset_index(levels)
    elif frame.index.dtype.kind in "mM" and "time" not in frame.columns:
        frame = frame.reset_index(names="time")
    columns = [column for _, column in frame.items()]
    names = [
        str(c.name) if str(c.name).strip() or c.isna().all() else f"unnamed column {i + 1}"
        for i, c in enumerate(columns)
    ]
    found = roles(names, reading.options.columns, dated=lambda i: holds_dates(columns[i]))
    batch = {i: columns[i].to_numpy() for i in in_use(found)}
    empty = np.flatnonzero(pd.isna(batch[found["observations"][0]]))
    for column in batch.values():
        empty = empty[pd.isna(column[empty])]
    filled = np.delete(np.arange(len(frame)), empty)
    if len(empty):
        batch = {i: column[filled] for i, column in batch.items()}

    def place(row: int) -> str:
        return f"row {filled[row]} (from 0)" if lines is None else f"line {lines[filled[row]]}"

    log = gather(found, names, len(filled), [batch], reading, place, decimal)
    if lines is not None and (np.diff(lines) > 1).any():
        # A header that was taken out began another section.
        log = replace(log, sections=lines[filled] - filled)
    elif len(empty) and jumps(log, rows := np.flatnonzero(np.diff(filled) > 1), rows) > 0.6:
        log = replace(log, sections=filled - np.arange(len(filled)))  # Empty rows part episodes.
    if cut and "success" in log.data and log.data["success"][-1] == 0:
        log.data["success"][-1] = np.nan
    return assemble(log, reading)


def gather(
    found: Found,
    names: Sequence[str],
    count: int,
    batches: Iterable[Batch],
    reading: Reading,
    place: Place = "row {} (from 0)".format,
    decimal: str = ".",
) -> Log:
    """An array per role, filled batch by batch so that the file is never in memory beside it."""
    if not count:
        raise NoTransitions("It is empty: there is a header, but no rows.")
    report(found, names, reading)
    data: dict[str, np.ndarray] = {}
    widths: dict[str, list[int]] = {}
    labels: dict[tuple[str, str], list[np.ndarray]] = {}
    done = 0
    for batch in batches:
        rows = slice(done, done := done + len(next(iter(batch.values()))))
        where = partial(lambda start, row: place(start + row), rows.start)
        for role, columns in found.items():
            if role in LABELS:
                for i in columns:
                    labels.setdefault((role, names[i]), []).append(single(names[i], batch[i]))
                continue
            parts = [parse(names[i], batch[i], where, decimal) for i in columns]
            sizes = [part.shape[1] for part in parts]
            if role not in data:
                flag = role not in VECTORS and role != "rewards" and parts[0].dtype == bool
                data[role] = np.empty((count, sum(sizes)), bool if flag else np.float32)
            if sizes != widths.setdefault(role, sizes):
                raise UserError(f"{where(0)}: '{names[columns[0]]}' is ragged there.")
            if data[role].dtype == bool and parts[0].dtype != bool:  # It has empty cells.
                data[role] = data[role].astype(np.float32)
            with np.errstate(over="ignore"):
                data[role][rows] = parts[0] if len(parts) == 1 else np.hstack(parts)
    told = {role: described([names[i] for i in found[role]], widths[role]) for role in data}
    data.setdefault("observations", np.zeros((count, 0), np.float32))
    data = {role: v if role in VECTORS else single(role, v) for role, v in data.items()}
    log = Log(data, {role: own for role, (own, _) in told.items()}, place)
    joined = {key: np.concatenate(parts) for key, parts in labels.items()}
    return labelled(replace(log, **layouts(told)), joined, reading, decimal)
