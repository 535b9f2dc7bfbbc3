"""Arrays as recordings hold them, as numbers and flags, and the limits on their size."""

import math
import zipfile
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from mrfil_ray.errors import UserError

MAX_BYTES = 16 * 2**30
MAX_FRAME_BYTES = 64 * 2**20
MAX_NESTING = 8
DAMAGE = (
    *(OSError, ValueError, KeyError, TypeError, IndexError, EOFError, RuntimeError),
    *(zipfile.BadZipFile, zlib.error),
)
"""What libraries raise on a file that is not as it should be."""


def declared_bytes(shape: Sequence[int], itemsize: int) -> int:
    """Rows without columns count too, since each row gets flags."""
    return math.prod(max(size, 1) for size in shape) * max(itemsize, 4)


def check_size(declared: float) -> None:
    """Called with what a file says it holds, before any of that is unpacked."""
    if declared > MAX_BYTES:
        raise UserError(
            f"It declares {declared / 2**30:,.0f} GiB of data, and the limit is "
            f"{MAX_BYTES // 2**30} GiB. Save fewer episodes."
        )


def check_nesting(name: str, depth: int) -> None:
    if depth > MAX_NESTING:
        raise UserError(f"'{name}' is nested more than {MAX_NESTING} deep.")


def not_frames(name: str, shape: Sequence[int]) -> UserError:
    return UserError(
        f"{name} has the shape {tuple(shape)}, but holds no camera's frames. Images must be "
        "observations of type uint8 (0 to 255), as [step, height, width, channels]. Convert "
        "floats from 0 to 1 with (255 * images).round().astype('uint8')."
    )


def numbers(name: str, values: Any) -> np.ndarray:
    """Float32 with one row per step."""
    if getattr(values, "ndim", 0) > 3:  # Before it is copied.
        raise not_frames(name, values.shape)
    try:
        if np.iscomplexobj(values):
            raise TypeError("complex numbers")
        with np.errstate(over="ignore"):
            array = np.asarray(values, dtype=np.float32)
    except (ValueError, TypeError) as error:
        raise UserError(f"{name} must be numbers, in rows of one length: {error}") from None
    if array.ndim == 0:
        raise UserError(f"{name} is a single value, not a row per step.")
    if array.ndim > 3:
        raise not_frames(name, array.shape)
    return array.reshape(len(array), math.prod(array.shape[1:]))


def single(name: str, values: np.ndarray) -> np.ndarray:
    if values.size != len(values):
        raise UserError(f"{name} must have one value per step, not {values[0].size}.")
    return values.reshape(-1)


def same_length(name: str, column: np.ndarray, count: int) -> None:
    if len(column) != count:
        raise UserError(
            f"{name} has {len(column):,} rows where {count:,} were expected. "
            "Was the recording cut short?"
        )


def rows_with_holes(values: np.ndarray) -> np.ndarray:
    """The numbers of the rows that hold NaN or infinity, with no array of flags as large as all."""
    with np.errstate(over="ignore", invalid="ignore"):
        if np.isfinite(np.vdot(values, values)):
            return np.zeros(0, int)
        values = values.reshape(len(values), -1)
        rows = np.flatnonzero(~np.isfinite(values @ np.ones(values.shape[1], values.dtype)))
    return rows[~np.isfinite(values[rows]).all(1)]


def distances(observations: np.ndarray, rows: np.ndarray, apart: int = 1) -> np.ndarray:
    """From each of `rows` to the row `apart` later, with each column in units of its spread."""
    sample = np.nan_to_num(
        observations[spaced(len(observations))].astype(float), posinf=0, neginf=0
    )
    spread = sample.std(0)
    with np.errstate(invalid="ignore"):
        moves = observations[rows + apart].astype(float) - observations[rows]
    moves = np.nan_to_num(moves, posinf=0, neginf=0) / np.where(spread > 0, spread, np.inf)
    return np.asarray(np.linalg.norm(moves, axis=1))


def spaced(count: int, most: int = 1000) -> np.ndarray:
    """Row numbers to take statistics from: all of them, or a fixed random choice."""
    if count <= most:
        return np.arange(max(count, 0))
    return np.sort(np.random.default_rng(0).integers(count, size=most))
