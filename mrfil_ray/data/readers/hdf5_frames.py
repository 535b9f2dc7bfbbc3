"""Cameras in HDF5 files: arrays of frames, or a JPEG per row as Minari writes them."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from mrfil_ray.data.frames import Frames
from mrfil_ray.data.readers.arrays import Unread, image, refusing
from mrfil_ray.data.readers.encoded import SIGNATURES, Shape, decoded, picture_shape
from mrfil_ray.data.values import DAMAGE, MAX_FRAME_BYTES
from mrfil_ray.errors import UserError

SHORTEST_PICTURE = 64
"""Bytes. No JPEG or PNG file is shorter."""


def is_elsewhere(item: Any) -> bool:
    """Whether an array's data is stored in another file."""
    if item.get_offset() is not None:
        return False
    layout = item.get_create_plist()
    return bool(layout.get_layout() == h5py.h5d.VIRTUAL or layout.get_external_count())


def stored_rows(path: Path, name: str, numbers: np.ndarray) -> Iterator[np.ndarray]:
    """A chunk is unpacked whole, so the rows that share one are read together."""
    with h5py.File(path, "r") as file:
        rows = file[name]
        if is_elsewhere(rows.id):
            raise UserError("It is stored in another file. Copy the data in.")
        most = MAX_FRAME_BYTES // math.prod(rows.shape[1:]) if rows.ndim > 1 else 16
        block = max(min(rows.chunks[0] if rows.chunks else 1, most), 1)
        for _, group in groupby(numbers.tolist(), lambda number: number // block):
            own = list(group)
            read = rows[own[0] : own[-1] + 1]
            yield from (read[number - own[0]] for number in own)


def decoded_rows(path: Path, name: str, shape: Shape, numbers: np.ndarray) -> Iterator[np.ndarray]:
    return (decoded(row.tobytes(), shape) for row in stored_rows(path, name, numbers))


def raw_frames(path: Path, name: str, shape: tuple[int, ...]) -> Frames:
    return Frames.lazy(f"{path}, {name}", shape, partial(stored_rows, path, name))


def pictures(
    path: Path, name: str, item: Any, shape: tuple[int, ...], dtype: np.dtype
) -> Unread | None:
    """The array as images, if each row is an encoded one. Their lengths may happen to agree."""
    ragged = len(shape) == 1 and dtype.kind == "O" and h5py.check_vlen_dtype(dtype) == np.uint8
    even = len(shape) == 2 and dtype == np.uint8 and SHORTEST_PICTURE <= shape[1] <= MAX_FRAME_BYTES
    if not (ragged or even) or not shape[0] or is_elsewhere(item):
        return None
    try:
        first = h5py.Dataset(item)[0].tobytes()
    except DAMAGE:
        first = b""
    if even and not first.startswith(SIGNATURES):
        return None
    if (frame := picture_shape(first)) is None:
        # Its shape is an image's, so that it is skipped beside usable data.
        return refusing((shape[0], 0, 0, 0), f"{name} starts with no readable 8-bit JPEG or PNG.")
    whole, reader = (shape[0], *frame), partial(decoded_rows, path, name, frame)
    return image(name, whole, Frames.lazy(f"{path}, {name}", whole, reader))
