"""One camera's frames, which stay where they lie until they are read."""

import hashlib
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import repeat
from typing import Self

import numpy as np

from mrfil_ray.data.values import DAMAGE, MAX_FRAME_BYTES
from mrfil_ray.errors import UserError
from mrfil_ray.images import as_frame, upright

Reader = Callable[[np.ndarray], Iterable[np.ndarray]]
"""Gives the frames with some rising numbers, as they are stored. It must be picklable."""


@dataclass(frozen=True, eq=False)
class Clip:
    """Frames that lie together: in an array, a video or a column."""

    origin: str
    """Where that is, for messages."""
    reader: Reader
    size: int
    kept: np.ndarray | None = None
    """The reader's number for each frame, once any have been left out."""

    def stored(self, numbers: np.ndarray) -> np.ndarray:
        return numbers if self.kept is None else self.kept[numbers]

    def read(self, numbers: np.ndarray, shape: tuple[int, int, int]) -> Iterator[np.ndarray]:
        try:
            if math.prod(shape) > MAX_FRAME_BYTES:
                raise UserError(
                    f"A frame of {size_of(shape)} is over the limit of "
                    f"{MAX_FRAME_BYTES // 2**20} MiB. Save smaller ones."
                )
            left = len(numbers)
            for frame in self.reader(self.stored(numbers)):
                if (found := upright(frame.shape)) != shape:
                    raise UserError(f"It has a frame of {size_of(found)}, not {size_of(shape)}.")
                yield np.array(as_frame(frame), order="C")
                left -= 1
            if left:
                raise UserError("It has fewer frames than the recording needs. Was it cut short?")
        except UserError as error:
            raise UserError(f"{self.origin}: {error}") from None
        except DAMAGE as error:
            raise UserError(
                f"{self.origin}: Its frames are missing or damaged "
                f"({type(error).__name__}: {error}). Copy or record it again."
            ) from None


@dataclass(frozen=True, eq=False, repr=False)
class Frames:
    """They are numbered from 0, through all the clips."""

    shape: tuple[int, int, int]
    """Height, width and channels."""
    clips: tuple[Clip, ...]

    @classmethod
    def lazy(cls, origin: str, shape: Sequence[int], reader: Reader) -> Self:
        """`shape` is that of all the frames, as they are stored."""
        return cls(upright(shape[1:]), (Clip(origin, reader, int(shape[0])),))

    @classmethod
    def of(cls, array: np.ndarray) -> Self:
        """Of uint8 frames in memory, which are not copied."""
        return cls.lazy("The array of frames", array.shape, partial(rows_of, array))

    @classmethod
    def join(cls, parts: Sequence[Frames]) -> Self:
        return cls(parts[0].shape, tuple(clip for part in parts for clip in part.clips))

    def __len__(self) -> int:
        return int(self.starts[-1])

    def __repr__(self) -> str:
        return f"Frames({len(self)} of {size_of(self.shape)})"

    @cached_property
    def starts(self) -> np.ndarray:
        """The number of each clip's first frame, and then the total."""
        return np.cumsum([0, *(clip.size for clip in self.clips)])

    def read(self, numbers: np.ndarray) -> Iterator[np.ndarray]:
        """A uint8 [height, width, channels] for each of the ascending `numbers`, as a stream."""
        for clip, own in self.by_clip(numbers):
            distinct, counts = np.unique(own, return_counts=True)
            for frame, count in zip(clip.read(distinct, self.shape), counts.tolist(), strict=True):
                yield from repeat(frame, count)

    def digests(self, numbers: np.ndarray) -> np.ndarray:
        """A 64-bit hash of each frame, for `numbers` in any order."""
        distinct, places = np.unique(numbers, return_inverse=True)
        hashes = b"".join(hashlib.sha256(frame.data).digest()[:8] for frame in self.read(distinct))
        return np.frombuffer(hashes, np.uint64)[places]

    def take(self, numbers: np.ndarray) -> Self:
        """Only the frames with these rising numbers, numbered anew. None is read."""
        clips = (replace(c, size=len(own), kept=c.stored(own)) for c, own in self.by_clip(numbers))
        return replace(self, clips=tuple(clips))

    def by_clip(self, numbers: np.ndarray) -> Iterator[tuple[Clip, np.ndarray]]:
        numbers = np.asarray(numbers, np.int64)
        if (np.diff(numbers, prepend=0, append=len(self) - 1) < 0).any() and len(numbers):
            raise IndexError(f"Frame numbers must ascend, from 0 to at most {len(self) - 1}.")
        bounds = np.searchsorted(numbers, self.starts)
        for i in np.flatnonzero(np.diff(bounds)):
            yield self.clips[i], numbers[bounds[i] : bounds[i + 1]] - self.starts[i]


def rows_of(array: np.ndarray, numbers: np.ndarray) -> Iterator[np.ndarray]:
    return (array[number] for number in numbers)


def size_of(shape: Sequence[int]) -> str:
    return " x ".join(map(str, shape))


def shared(parts: Sequence[dict[str, Frames]]) -> tuple[list[str], list[str]]:
    """The cameras that all of `parts` have in one size, and the others."""
    names = dict.fromkeys(name for part in parts for name in part)
    shapes = {name: {p[name].shape if name in p else None for p in parts} for name in names}
    common = [name for name in names if len(shapes[name]) == 1]
    return common, [name for name in names if name not in common]
