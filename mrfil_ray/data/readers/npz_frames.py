"""Frames in NumPy archives, which are read and written one at a time."""

import math
import zipfile
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import IO

import numpy as np

from mrfil_ray.data.frames import Frames
from mrfil_ray.data.readers import natural
from mrfil_ray.data.readers.arrays import Arrays, frames_of
from mrfil_ray.data.values import check_size
from mrfil_ray.errors import UserError

FOLDER = "camera_frames/"
MEMBER_BYTES = 64 * 2**20
"""A compressed member can only be read from its start, so a camera's frames fill several."""


def header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    """A member's shape, whether it is in Fortran's order, and its type."""
    if np.lib.format.read_magic(stream) == (1, 0):
        return np.lib.format.read_array_header_1_0(stream)
    return np.lib.format.read_array_header_2_0(stream)


def member_frames(path: Path, member: str, numbers: np.ndarray) -> Iterator[np.ndarray]:
    with zipfile.ZipFile(path) as archive, archive.open(member) as stream:
        shape, fortran, _ = header(stream)
        start, size = stream.tell(), math.prod(shape[1:])
        if fortran:  # Each frame is spread over the whole member.
            check_size(shape[0] * size)
            whole = np.frombuffer(stream.read(shape[0] * size), np.uint8).reshape(shape, order="F")
            yield from (whole[number] for number in numbers)
            return
        for number in numbers.tolist():
            stream.seek(start + number * size)
            yield np.frombuffer(stream.read(size), np.uint8).reshape(shape[1:])


def read_cameras(names: list[str], arrays: Arrays) -> dict[str, Frames]:
    cameras = {}
    for i, name in enumerate(names):
        keys = sorted((key for key in arrays if key.startswith(f"{FOLDER}{i}/")), key=natural)
        parts = [frames for key in keys if (frames := frames_of(arrays[key])) is not None]
        if not parts or len(parts) < len(keys):
            raise UserError(f"It names the camera {name}, but {FOLDER}{i}/ has no uint8 frames.")
        cameras[name] = Frames.join(parts)
    return cameras


def write_cameras(cameras: Mapping[str, Frames], archive: zipfile.ZipFile) -> None:
    for i, frames in enumerate(cameras.values()):
        stream = frames.read(np.arange(len(frames)))
        most = max(MEMBER_BYTES // math.prod(frames.shape), 1)
        for part, start in enumerate(range(0, len(frames), most)):
            shape = (min(most, len(frames) - start), *frames.shape)
            with archive.open(f"{FOLDER}{i}/{part}.npy", "w") as member:
                fields = {"descr": "|u1", "fortran_order": False, "shape": shape}
                np.lib.format.write_array_header_1_0(member, fields)
                for frame in islice(stream, most):
                    member.write(frame.tobytes())
