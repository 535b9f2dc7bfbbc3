"""Named arrays, from any format: which hold what, and reading only those."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mrfil_ray.data.log import FLAGS, MARKS, VECTORS, Log
from mrfil_ray.data.readers.columns import described, report, roles
from mrfil_ray.data.reading import Reading
from mrfil_ray.data.values import check_nesting, check_size, numbers, same_length, single
from mrfil_ray.errors import UserError

Arrays = Mapping[str, Any]
"""By their paths, such as obs/arm. Each is an array or is `Unread`."""
Sources = dict[str, list[str]]
"""The paths of each role's arrays."""


@dataclass(frozen=True)
class Unread:
    """An array that is read only if it is wanted, so that the others can do no harm."""

    shape: tuple[int, ...]
    read: Callable[[], np.ndarray]
    size: int = 0
    """In bytes, as declared."""
    text: bool = False
    """It holds text or dates."""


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
    """The bytes that reading `sources` would unpack."""
    wanted = (arrays[name] for names in sources.values() for name in names)
    return sum(value.size for value in wanted if isinstance(value, Unread))


def leaves(values: Mapping[Any, Any], path: str = "", depth: int = 0) -> dict[str, Any]:
    """Nested dictionaries as `Arrays`, in their own order."""
    check_nesting(path, depth)
    found: dict[str, Any] = {}
    for key, value in values.items():
        if isinstance(value, Mapping):
            found |= leaves(value, f"{path}{key}/", depth + 1)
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
    return dict(sorted(arrays.items(), key=lambda item: item[0].split("/")))


def find(arrays: Arrays, reading: Reading, known: Iterable[str] = ()) -> Sources:
    """Shapes rule out camera images beside the state, and settings that have a clock's name."""
    names, known = list(arrays), set(known)
    shapes = [value.shape for value in arrays.values()]

    def fits(role: str, i: int) -> bool:
        if names[i] in known:
            return False
        if role in VECTORS:
            return len(shapes[i]) in ((1, 2, 3) if "/" in names[i] else range(9))
        return role in (*MARKS, *FLAGS) or bool(shapes[i])

    def dated(i: int) -> bool:
        value = arrays[names[i]]
        return bool(value.text if isinstance(value, Unread) else value.dtype.kind in "MU")

    found = roles(names, reading.options.columns, fits, dated)
    count = shapes[found["observations"][0]][:1]
    for role in found.keys() & {"episode", "step", "time", "done"} - reading.options.columns.keys():
        found[role] = [i for i in found[role] if per_step(shapes[i], count)]
    if "timeouts" in found and "done" not in reading.options.columns:
        found.pop("done", None)
    report(found := {role: at for role, at in found.items() if at}, names, reading, known)
    return {role: [names[i] for i in at] for role, at in found.items()}


def per_step(shape: tuple[int, ...], count: tuple[int, ...]) -> bool:
    return bool(shape and count) and 0 <= count[0] - shape[0] <= 1


def joined(role: str, names: list[str], arrays: Arrays) -> tuple[np.ndarray, list[int]]:
    """A role's arrays side by side, and their widths."""
    values = [load(arrays[name]) for name in names]
    if role in FLAGS and values[0].dtype == bool and values[0].ndim:
        return single(names[0], values[0]), [1]
    parts = [numbers(name, value) for name, value in zip(names, values, strict=True)]
    for name, part in zip(names, parts, strict=True):
        same_length(name, part, len(parts[0]))
    whole = parts[0] if len(parts) == 1 else np.hstack(parts)
    return whole if role in VECTORS else single(names[0], whole), [p.shape[1] for p in parts]


def named_log(data: dict[str, np.ndarray], sources: Sources, widths: dict[str, list[int]]) -> Log:
    if (following := widths.get("next_observations")) and sum(following) != (
        own := sum(widths["observations"])
    ):
        raise UserError(
            f"observations have {own} columns, but next_observations have {sum(following)}."
        )
    told = {role: described(sources[role], sizes) for role, sizes in widths.items()}
    names = {role: own for role, (own, _) in told.items()}
    return Log(data, names, layout=told["observations"][1])
