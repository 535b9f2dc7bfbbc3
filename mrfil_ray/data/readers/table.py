"""Tables with a row per step, from CSV, Parquet or a DataFrame: their cells as numbers."""

from collections.abc import Iterable
from functools import partial

import numpy as np
import pandas as pd

from mrfil_ray.data.assemble import numbers
from mrfil_ray.data.demonstrations import Demonstrations, all_finite
from mrfil_ray.data.readers import PICKLE
from mrfil_ray.data.readers.columns import CLOCKS, plain, roles
from mrfil_ray.data.readers.rows import FLAGS, Place, Rows
from mrfil_ray.errors import UserError
from mrfil_ray.settings import DemoOptions

TRUTHS = {"true": 1, "false": 0, "yes": 1, "no": 0, "wahr": 1, "falsch": 0, "vrai": 1, "faux": 0}
Columns = dict[str, np.ndarray]


def parse(name: str, column: np.ndarray, place: Place, decimal: str) -> np.ndarray:
    """A column as numbers, with NaN for empty cells. A cell may hold a whole vector."""
    if column.dtype.kind in "biuf":
        return column.reshape(len(column), -1)
    if isinstance(column[0], list | tuple | np.ndarray):
        sizes = np.array([np.size(cell) for cell in column])
        if (odd := sizes != sizes[0]).any():
            raise UserError(f"{place(int(odd.argmax()))}: '{name}' is ragged there.")
        return numbers(name, column.tolist())
    text = pd.Series(column, dtype="string").str.strip().fillna("")
    if text[0].startswith("BCJNG"):  # An LZ4 frame in base 64.
        raise UserError(f"RLlib compressed '{name}': set output_compress_columns=[]. {PICKLE}")
    written = text.str.replace("\N{MINUS SIGN}", "-")
    if decimal == ",":
        written = written.mask(text.str.contains(".", regex=False), "?").str.replace(",", ".")
    values = pd.to_numeric(written, errors="coerce").astype(float)
    values = values.fillna(text.str.casefold().map(TRUTHS).astype(float))
    if (bad := (values.isna() & (text != "")).to_numpy(bool)).any():
        raise UserError(
            f"{place(int(bad.argmax()))}: '{name}' is '{text[bad].iloc[0][:40]}', "
            f"which is not a number with '{decimal}' as its decimal mark."
        )
    return values.to_numpy()[:, None]


def from_frame(
    frame: pd.DataFrame, options: DemoOptions, first_line: int | None = None, decimal: str = "."
) -> Demonstrations:
    named = [name for name in frame.index.names if name and name not in frame.columns]
    frame = frame.reset_index(named) if named else frame
    at = roles(frame.columns, options)
    used = sorted({i for columns in at.values() for i in columns})
    filled = np.flatnonzero(frame.iloc[:, used].notna().any(axis=1))

    def place(row: int) -> str:
        return f"line {filled[row] + first_line}" if first_line else f"row {filled[row]} (from 0)"

    columns = {str(name): column.to_numpy() for name, column in frame.iloc[filled, used].items()}
    found = {role: [str(frame.columns[i]) for i in places] for role, places in at.items()}
    return from_batches(found, len(filled), [columns], options, place, decimal)


def gather(
    found: dict[str, list[str]], count: int, batches: Iterable[Columns], place: Place, decimal: str
) -> Columns:
    """An array per role, filled batch by batch so that the file is never in memory beside it."""
    data: Columns = {}
    done = 0
    for batch in batches:
        rows = slice(done, done := done + len(batch[found["observations"][0]]))
        for role, names in found.items():
            first = batch[names[0]]
            if role == "step" and plain(names[0]) in CLOCKS and first.dtype.kind not in "iuf":
                continue
            if role == "episode":
                part, kind = first.reshape(-1, 1), first.dtype
            else:
                where = partial(lambda start, row: place(start + row), rows.start)
                parts = [parse(name, batch[name], where, decimal) for name in names]
                part = parts[0] if len(parts) == 1 else np.hstack(parts)
                kind = np.dtype(np.float64 if role == "step" else np.float32)
            if role not in data:
                data[role] = np.empty((count, part.shape[1]), kind)
            if part.shape[1] != data[role].shape[1]:
                raise UserError(f"{place(rows.start)}: '{names[0]}' is ragged there.")
            with np.errstate(over="ignore"):
                data[role][rows] = part
    return data


def from_batches(
    found: dict[str, list[str]],
    count: int,
    batches: Iterable[Columns],
    options: DemoOptions,
    place: Place = "row {} (from 0)".format,
    decimal: str = ".",
) -> Demonstrations:
    """`found` names each role's columns, and the batches hold `count` rows of them in all."""
    if not count:
        raise UserError("It is empty: there is a header, but no rows.")
    data, episode = gather(found, count, batches, place, decimal), None
    if "episode" in data:
        episode = pd.factorize(pd.Series(data.pop("episode")[:, 0]).ffill())[0]
    # A row without actions holds an episode's last observation.
    closing = np.zeros(count, bool)
    if "actions" in data and np.isnan(data["actions"].min()):
        closing[:] = np.isnan(data["actions"]).all(1)
        if closing.all():
            del data["actions"]
            closing[:] = False
    for role, values in data.items():
        if role in FLAGS:
            values[np.isnan(values)] = 0
        elif role in ("actions", "rewards") and closing.any():
            values[closing[:, None] & np.isnan(values)] = 0
        if role not in FLAGS and all_finite(values):
            continue
        if (bad := (values != 0) & (values != 1) if role in FLAGS else ~np.isfinite(values)).any():
            row, column = np.argwhere(bad)[0]
            name = found[role][min(column, len(found[role]) - 1)]
            value = "empty or NaN" if np.isnan(values[row, column]) else values[row, column]
            raise UserError(f"{place(row)}: '{name}' is {value}. Mend it, or remove the episode.")
    rows = Rows(data, episode, closing, place).in_order()
    return rows.transitions(
        options, counted="step" in data and plain(found["step"][0]) not in CLOCKS
    )
