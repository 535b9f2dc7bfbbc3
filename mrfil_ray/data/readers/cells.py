"""Cells that may be text: as numbers, times, outcomes and episode names."""

import re
from datetime import datetime

import numpy as np
import pandas as pd

from mrfil_ray.data.log import Place
from mrfil_ray.data.readers import PICKLE
from mrfil_ray.data.values import numbers
from mrfil_ray.errors import UserError

TRUTHS = dict.fromkeys(("true", "yes", "wahr", "vrai"), 1)
TRUTHS |= dict.fromkeys(("false", "no", "falsch", "faux"), 0)
OUTCOMES = TRUTHS | dict.fromkeys(("success", "successful", "succeeded", "ok", "y"), 1)
OUTCOMES |= dict.fromkeys(("failure", "failed", "fail", "aborted", "timeout", "n"), 0)
DATE = r"\s*\d{4}-\d\d-\d\d[T ]\d\d:"
TIME_OF_DAY = r"(?:(\d+):)?(\d+):(\d\d(?:[.,]\d+)?)\s*([AaPp][Mm])?"


def as_text(column: np.ndarray) -> pd.Series:
    return pd.Series(column, dtype="string").str.strip().fillna("")


def as_numbers(text: pd.Series, decimal: str, words: dict[str, int]) -> np.ndarray:
    written = text.str.replace("\N{MINUS SIGN}", "-")
    if decimal == ",":
        written = written.mask(text.str.contains(".", regex=False), "?").str.replace(",", ".")
    values = pd.to_numeric(written, errors="coerce").astype(float)
    return values.fillna(text.str.casefold().map(words).astype(float)).to_numpy()


def parse(name: str, column: np.ndarray, place: Place, decimal: str) -> np.ndarray:
    """A column as numbers, with NaN for empty cells. A cell may hold a whole vector."""
    if column.dtype.kind in "biuf":
        return column.reshape(len(column), -1)
    filled = np.flatnonzero(pd.notna(column))
    if len(filled) and isinstance(column[filled[0]], list | tuple | np.ndarray):
        sizes = np.array([np.size(cell) for cell in column[filled]])
        if (odd := sizes != sizes[0]).any():
            raise UserError(f"{place(int(filled[odd.argmax()]))}: '{name}' is ragged there.")
        vectors = np.full((len(column), sizes[0]), np.nan, np.float32)
        vectors[filled] = numbers(name, column[filled].tolist())
        return vectors
    text = as_text(column)
    if text[0].startswith("BCJNG"):  # An LZ4 frame in base 64.
        raise UserError(f"RLlib compressed '{name}': set output_compress_columns=[]. {PICKLE}")
    values = as_numbers(text, decimal, TRUTHS)
    if (bad := np.isnan(values) & ~text.str.casefold().isin(["", "nan"]).to_numpy(bool)).any():
        raise UserError(
            f"{place(int(bad.argmax()))}: '{name}' is '{text[bad].iloc[0][:40]}', "
            f"which is not a number with '{decimal}' as its decimal mark."
        )
    return values[:, None]


def holds_dates(column: pd.Series) -> bool:
    if column.dtype.kind in "biuf" or not len(filled := column.head(100).dropna()):
        return False
    return isinstance(cell := filled.iloc[0], datetime) or bool(re.match(DATE, str(cell)))


def seconds(column: np.ndarray, decimal: str) -> tuple[np.ndarray, bool]:
    """Times from numbers, dates or text, with NaN for what is none, and whether they are dates."""
    if column.dtype.kind == "m":
        return column / np.timedelta64(1, "s"), False
    if holds_dates(pd.Series(column[:100])):
        cells = pd.Series(column) if column.dtype.kind == "M" else as_text(column)
        cells = cells if column.dtype.kind == "M" else cells.str.replace(",", ".")
        dates = pd.to_datetime(cells, format="ISO8601", utc=True, errors="coerce")
        return (dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy(float), True
    text = as_text(column)
    if not text.head(100).str.contains(":").any():
        return as_numbers(text.str.replace(r"\s*[mnuµ]?s$", "", regex=True), decimal, {}), False
    # The day is left out of other dates, as 01/02 is ambiguous. Midnight then shows as a gap.
    parts = text.str.extract(TIME_OF_DAY)
    hours, minutes, rest = (parts[i].str.replace(",", ".").astype(float) for i in range(3))
    half = parts[3].str.casefold().map({"am": 0, "pm": 12}).astype(float)
    hours = (hours % 12 + half).fillna(hours).fillna(0)
    return (3600 * hours + 60 * minutes + rest).to_numpy(float), False


def marks(column: np.ndarray, decimal: str) -> np.ndarray:
    """1 and 0 for words of success and failure, NaN for an empty cell and -1 for any other."""
    text = as_text(column)
    values = as_numbers(text, decimal, OUTCOMES)
    return np.where(np.isnan(values) & (text != "").to_numpy(bool), -1, values)


def episode_numbers(column: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Counted in the order that they appear, and the rows that may belong to either neighbour.

    Where most cells are empty, as under merged cells, each name holds until the next.
    """
    if column.dtype.kind in "iu" and (column[1:] >= column[:-1]).all():
        starts = np.flatnonzero(column[1:] != column[:-1]) + 1
        lengths = np.diff(starts, prepend=0, append=len(column))
        return np.repeat(np.arange(len(lengths), dtype=np.int32), lengths), None
    names = pd.Series(column)
    if not names.hasnans:
        return pd.factorize(names)[0], None
    before, after = names.ffill(), names.bfill()
    lost = (before != after) & after.notna() & (names.isna().mean() < 0.25)
    return np.maximum(pd.factorize(before.bfill())[0], 0), lost.to_numpy(bool, copy=True)
