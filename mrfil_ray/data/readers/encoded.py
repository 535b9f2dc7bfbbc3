"""Frames that are stored as JPEG or PNG bytes, or as a video."""

import io
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from mrfil_ray.data.frames import size_of
from mrfil_ray.errors import UserError

SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG")
MODES = {1: ("L", "gray"), 3: ("RGB", "rgb24"), 4: ("RGBA", "rgba")}
"""Pillow's and FFmpeg's names for each number of channels."""
Shape = tuple[int, int, int]


@contextmanager
def opened(data: bytes) -> Iterator[Any]:
    from PIL import Image

    try:
        with Image.open(io.BytesIO(data), formats=("JPEG", "PNG")) as picture:
            yield picture
    except (Image.DecompressionBombError, SyntaxError) as error:
        raise ValueError(error) from None


def picture_shape(data: bytes) -> Shape | None:
    """From its header alone. None if that is damaged, or if it has more than 8 bits a channel."""
    try:
        with opened(data) as picture:
            channels = {mode: count for count, (mode, _) in MODES.items()}[picture.mode]
            return picture.height, picture.width, channels
    except OSError, ValueError, KeyError:
        return None


def check_sides(width: int, height: int, shape: Shape) -> None:
    if (height, width) != shape[:2]:
        raise UserError(f"It has a frame of {height} x {width}, not {size_of(shape[:2])}.")


def decoded(data: bytes, shape: Shape) -> np.ndarray:
    with opened(data) as picture:
        check_sides(picture.width, picture.height, shape)
        return np.asarray(picture.convert(MODES[shape[2]][0]))


def video_frames(path: Path, fps: float, shape: Shape, numbers: np.ndarray) -> Iterator[np.ndarray]:
    """Decodes from the first of `numbers` to the last."""
    import imageio_ffmpeg

    if not path.is_file():
        raise UserError("The video is missing. Fetch the dataset with its videos.")
    first, wanted = int(numbers[0]), set(numbers.tolist())
    seek = ["-ss", f"{(first - 0.5) / fps:.6f}"] if first else []
    video = imageio_ffmpeg.read_frames(
        path,
        MODES[shape[2]][1],
        bits_per_pixel=8 * shape[2],
        # Without these, FFmpeg skips damaged frames and repeats others, which shifts the rest.
        input_params=["-xerror", *seek],
        output_params=["-fps_mode", "passthrough", "-frames:v", str(numbers[-1] - first + 1)],
    )
    with closing(video):
        try:
            width, height = next(video)["size"]
            check_sides(width, height, shape)
            for number, frame in enumerate(video, first):
                if number in wanted:
                    yield np.frombuffer(frame, np.uint8).reshape(shape)
        except (OSError, RuntimeError) as error:  # Its text is FFmpeg's whole log.
            cause = str(error).strip().splitlines()[-1]
            raise UserError(
                f"The video is damaged, or only a Git LFS pointer ({cause}). Copy it again."
            ) from None
