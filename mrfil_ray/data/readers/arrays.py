"""Named arrays, from any format: which hold what, and reading only those."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mrfil_ray.data.frames import Frames
from mrfil_ray.data.log import FLAGS, MARKS, VECTORS, Log
from mrfil_ray.data.readers.columns import (
    Found,
    NoObservations,
    described,
    group_of,
    layouts,
    report,
    roles,
)
from mrfil_ray.data.reading import Reading
from mrfil_ray.data.values import (
    check_nesting,
    check_size,
    not_frames,
    numbers,
    same_length,
    single,
)
from mrfil_ray.errors import UserError

Arrays = Mapping[str, Any]
"""By their paths, such as obs/arm. Each is an array or is `Unread`."""
Sources = dict[str, list[str]]
"""The paths of each role's arrays. `observations` has none where there are only cameras."""
CAMERAS = {"observations": "cameras", "next_observations": "next_cameras"}
"""The roles that frames have, beside those of the vectors."""
SMALLEST_GREY, SMALLEST_DEPTH = 8, 32
"""The side from which a matrix is an image: one of uint8, and one of any other type."""


@dataclass(frozen=True)
class Unread:
    """An array that is read only if it is wanted, so that the others can do no harm."""

    shape: tuple[int, ...]
    read: Callable[[], np.ndarray]
    size: int = 0
    """In bytes, as declared."""
    text: bool = False
    """It holds text or dates."""
    frames: Frames | None = None
    """What it holds, if it is a camera's."""


def is_camera(shape: Sequence[int], dtype: Any) -> bool:
    framed = len(shape) == 4 or (len(shape) == 3 and min(shape[1:]) >= SMALLEST_GREY)
    return framed and str(dtype) == "uint8" and all(shape[1:])


def is_image(shape: Sequence[int]) -> bool:
    """Whatever its type, so a depth map too."""
    return len(shape) > 3 or (len(shape) == 3 and min(shape[1:]) >= SMALLEST_DEPTH)


def frames_of(value: Any) -> Frames | None:
    if isinstance(value, Unread):
        return value.frames
    return Frames.of(value) if is_camera(value.shape, value.dtype) else None


def image(name: str, shape: tuple[int, ...], frames: Frames | None) -> Unread:
    """Images that are never read as one array."""
    return replace(refusing(shape, str(not_frames(name, shape))), frames=frames)


def refusing(shape: tuple[int, ...], message: str) -> Unread:
    def refuse() -> np.ndarray:
        raise UserError(message)

    return Unread(shape, refuse)


def load(value: Any) -> np.ndarray:
    if not isinstance(value, Unread):
        return np.asarray(value)
    check_size(value.size)
    return value.read()


def declared(arrays: Arrays, sources: Sources) -> int:
    """The bytes that reading `sources` would unpack. A frame costs only its number."""
    return sum(
        8 * value.shape[0] if role in CAMERAS.values() else value.size
        for role, names in sources.items()
        for name in names
        if isinstance(value := arrays[name], Unread)
    )


def has_parts(value: Any, lengths: Sequence[int]) -> bool:
    """Whether it is a `Tuple` space's parts and no tuple of rows, by the `lengths` beside it."""
    if not isinstance(value, tuple):
        return False
    shapes = [part.shape for part in value if isinstance(part, np.ndarray) and part.ndim]
    if len({shape[0] for shape in shapes}) != 1:
        return False
    as_parts, as_rows = (any(abs(n - m) <= 1 for m in lengths) for n in (shapes[0][0], len(value)))
    return len(set(shapes)) > 1 or len(shapes) < len(value) or (as_parts and not as_rows)


def leaves(
    values: Mapping[Any, Any], path: str = "", depth: int = 0, lengths: Sequence[int] = ()
) -> dict[str, Any]:
    """Nested dictionaries and tuples as `Arrays`, in their own order."""
    check_nesting(path, depth)
    found: dict[str, Any] = {}
    rows = (v for v in values.values() if isinstance(v, list) or getattr(v, "ndim", 0) > 0)
    lengths = lengths if depth else [len(value) for value in rows]
    for key, value in values.items():
        if has_parts(value, lengths):
            value = dict(enumerate(value))
        if isinstance(value, Mapping):
            found |= leaves(value, f"{path}{key}/", depth + 1, lengths)
        elif isinstance(value, Unread):
            found[f"{path}{key}"] = value
        elif value is not None:
            try:
                found[f"{path}{key}"] = np.asarray(value)
            except ValueError:
                text = f"{path}{key} must be numbers, in rows of one length."
                found[f"{path}{key}"] = refusing((len(value),), text)
    return found


def sorted_keys(arrays: Arrays) -> Arrays:
    """For formats that hold a `Dict` space's observations, whose keys have no order."""

    def place(name: str) -> list[str]:
        return [part.zfill(9) if part.isdecimal() else part for part in name.split("/")]

    return {name: arrays[name] for name in sorted(arrays, key=place)}


def find(arrays: Arrays, reading: Reading, known: Iterable[str] = ()) -> Sources:
    """Shapes rule out depth maps beside the state, and settings that have a clock's name."""
    names, known = list(arrays), set(known)
    shapes = [value.shape for value in arrays.values()]
    filmed = [frames_of(value) is not None for value in arrays.values()]

    def fits(role: str, i: int) -> bool:
        if names[i] in known:
            return False
        if role in VECTORS:
            usable = (filmed[i] and role in CAMERAS) or (shapes[i] and not is_image(shapes[i]))
            return bool(usable) or "/" not in names[i]
        return role in (*MARKS, *FLAGS) or bool(shapes[i])

    def dated(i: int) -> bool:
        value = arrays[names[i]]
        return bool(value.text if isinstance(value, Unread) else value.dtype.kind in "MU")

    try:
        found = roles(names, reading.options.columns, fits, dated, tuples=True)
    except NoObservations:
        for name, shape in zip(names, shapes, strict=True):
            if group_of(name) == "observations" and is_image(shape):
                raise not_frames(name, shape) from None
        raise
    count = shapes[found["observations"][0]][:1]
    for role in found.keys() & {"episode", "step", "time", "done"} - reading.options.columns.keys():
        found[role] = [i for i in found[role] if per_step(shapes[i], count)]
    if "timeouts" in found and "done" not in reading.options.columns:
        found.pop("done", None)
    found = cameras_apart({role: at for role, at in found.items() if at}, filmed)
    report({role: at for role, at in found.items() if at}, names, reading, known)
    return {role: [names[i] for i in at] for role, at in found.items()}


def cameras_apart(found: Found, filmed: list[bool]) -> Found:
    for role, own in CAMERAS.items():
        if cameras := [i for i in found.get(role, []) if filmed[i]]:
            found[role], found[own] = [i for i in found[role] if not filmed[i]], cameras
    if found["observations"] and found.get("next_observations") == []:
        del found["next_observations"], found["next_cameras"]
    return found


def first_of(role: str, sources: Sources) -> str:
    return (sources[role] or sources[CAMERAS[role]])[0]


def per_step(shape: tuple[int, ...], count: tuple[int, ...]) -> bool:
    return bool(shape and count) and 0 <= count[0] - shape[0] <= 1


def joined(role: str, sources: Sources, arrays: Arrays) -> tuple[np.ndarray, list[int]]:
    """A role's arrays side by side, and their widths."""
    if not (names := sources[role]):
        return np.zeros((arrays[first_of(role, sources)].shape[0], 0), np.float32), []
    values = [load(arrays[name]) for name in names]
    if role in FLAGS and values[0].dtype == bool and values[0].ndim:
        return single(names[0], values[0]), [1]
    parts = [numbers(name, value) for name, value in zip(names, values, strict=True)]
    for name, part in zip(names, parts, strict=True):
        same_length(name, part, len(parts[0]))
    whole = parts[0] if len(parts) == 1 else np.hstack(parts)
    return whole if role in VECTORS else single(names[0], whole), [p.shape[1] for p in parts]


def named_log(data: dict[str, np.ndarray], sources: Sources, widths: dict[str, list[int]]) -> Log:
    own, following = sum(widths["observations"]), widths.get("next_observations")
    if following is not None and sum(following) != own:
        raise UserError(
            f"observations have {own} columns, but next_observations have {sum(following)}."
        )
    told = {role: described(sources[role], sizes, True) for role, sizes in widths.items()}
    names = {role: own for role, (own, _) in told.items()}
    return Log(data, names, **layouts(told))
