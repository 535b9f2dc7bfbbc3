"""Named arrays, from any format: a row per step, stacked by episode, or a set per episode."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from mrfil_ray.data.assemble import assemble
from mrfil_ray.data.boundaries import unmarked_ends
from mrfil_ray.data.demonstrations import Demonstrations, NoTransitions
from mrfil_ray.data.episodes import Outcome
from mrfil_ray.data.log import FLAGS, MARKS, VECTORS, Log, Trust
from mrfil_ray.data.readers.columns import described, report, roles
from mrfil_ray.data.readers.labels import LABELS, as_marks, labelled
from mrfil_ray.data.readers.stacked import episodes_of, is_stacked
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


def from_arrays(arrays: Arrays, reading: Reading, known: Iterable[str] = ()) -> Demonstrations:
    """A row per step. `known` are keys that the caller has a use for."""
    sources = find(arrays, reading, known)
    check_size(declared(arrays, sources))
    shapes = {role: arrays[names[0]].shape for role, names in sources.items()}
    if shapes["observations"][:1] == (0,):
        raise NoTransitions("It is empty: there are no steps.")
    if is_stacked(shapes):
        own = {name: role for role, names in sources.items() for name in names}
        lengths = next((name for name in arrays if name in ("lengths", "episode_lengths")), "")
        reading.ignored.pop(lengths, None)
        loaded = {name: load(arrays[name]) for name in own}
        episodes = episodes_of(loaded, sources, load(arrays[lengths]) if lengths else None, reading)
        return from_episodes(episodes, reading)
    data, widths = {}, {}
    for role, names in sources.items():
        if role not in LABELS:
            data[role], widths[role] = joined(role, names, arrays)
            same_length(names[0], data[role], len(data["observations"]))
    log = named_log(data, sources, widths)
    labels = {}
    for role in LABELS:
        for name in sources.get(role, []):
            values = np.atleast_1d(load(arrays[name]))
            if len(values) == len(log) == values.size:
                labels[role, name] = values.reshape(-1)
            elif role in MARKS:
                log = replace(log, outcomes=per_episode(role, name, values.reshape(-1), reading))
            elif role in reading.options.columns:
                same_length(name, single(name, values), len(log))
            else:
                reading.ignore([name])
    log = labelled(log, labels, reading)
    restarts = (np.diff(c.values) < 0 for c in log.clocks if c.trust > Trust.DOUBTFUL)
    marked = log.episode is not None or "timeouts" in data or "done" in data
    if not marked and not any(0 < back.mean() < 0.5 for back in restarts):
        data["timeouts"] = unmarked_ends(log, reading.options.episode_length)
    return assemble(log, reading)


def per_episode(role: str, name: str, values: np.ndarray, reading: Reading) -> np.ndarray | None:
    if (marks := as_marks(role, name, values, reading)) is None:
        return None
    outcomes = marks if role == "success" else np.where(marks == 1, Outcome.FAILURE, np.nan)
    return np.asarray(np.nan_to_num(outcomes, nan=Outcome.UNKNOWN))


def from_episodes(episodes: Iterable[tuple[str, Arrays]], reading: Reading) -> Demonstrations:
    """Each comes with the name that a message should use, and has T or T + 1 observations."""
    parts: list[dict[Any, np.ndarray]] = []
    names, found, first = [], {}, None
    for name, arrays in episodes:
        try:
            if (keys := tuple(arrays)) not in found:
                found[keys] = find(arrays, reading)
            sources = found[keys]
            if first and set(sources["observations"]) == set(first[0]["observations"]):
                sources = sources | {
                    role: first[0][role] for role in VECTORS[::2] if role in first[0]
                }
            part, widths = episode_rows(arrays, sources, reading)
        except UserError as error:
            raise type(error)(f"{name}: {error}") from None
        if len(part["observations"]) < 1 + ("next_observations" not in part):
            continue
        first = first or (sources, widths)
        sizes = [[sum(w.get(role, [])) for role in VECTORS] for w in (widths, first[1])]
        if sizes[0] != sizes[1] or sources["observations"] != first[0]["observations"]:
            raise UserError(
                f"{name} has {sizes[0][0]} observation and {sizes[0][1]} action columns, but "
                f"earlier episodes have {sizes[1][0]} and {sizes[1][1]}, or other keys."
            )
        parts.append(part)
        names.append(name)
    if first is None:
        raise NoTransitions("It is empty: no episode has a whole transition.")
    return assemble(concatenated(parts, names, *first, reading), reading)


def episode_rows(
    arrays: Arrays, sources: Sources, reading: Reading
) -> tuple[dict[Any, np.ndarray], dict[str, list[int]]]:
    """A row per observation: where there are T + 1, the last row has no action."""
    rows: dict[Any, np.ndarray] = {}
    widths = {}
    for role in (*VECTORS, "rewards"):
        if role in sources:
            values, widths[role] = joined(role, sources[role], arrays)
            count = len(rows.get("observations", values))
            if len(values) == count - 1 and "next_observations" not in sources:
                empty = np.full((1, *values.shape[1:]), np.nan if role == "actions" else 0, "f4")
                values = np.concatenate([values, empty])
            if len(values) != count:
                raise UserError(f"It is ragged: {count} observations, but {len(values)} {role}.")
            rows[role] = values
    count = len(rows["observations"])
    rows["terminals"] = np.zeros(count, bool)
    for name in sources.get("terminals", []):
        rows["terminals"][-1:] = load(arrays[name]).reshape(-1)[-1:].any()
    for role in MARKS:
        for name in sources.get(role, []):
            values = load(arrays[name])
            marks = as_marks(role, name, values.reshape(-1), reading)
            if marks is not None and len(marks):
                mark = np.fmax.reduce(marks)
                if role == "success" and mark == 0 and not values.ndim:  # A verdict, and no flag.
                    rows["failure"] = np.ones(count, np.float32)
                else:
                    rows.setdefault(role, np.full(count, mark))
    for role in ("step", "time"):
        for name in sources.get(role, []):
            values = load(arrays[name])
            if len(values) == count - 1 > 1 and values.dtype.kind in "iufmM":
                usual = np.sort(np.diff(values.reshape(-1)))[(count - 3) // 2]
                values = np.append(values, values[-1] + usual)
            if values.size == count:
                rows[role, name] = values.reshape(-1)
    return rows, widths


def concatenated(
    parts: list[dict[Any, np.ndarray]],
    names: list[str],
    sources: Sources,
    widths: dict[str, list[int]],
    reading: Reading,
) -> Log:
    lengths = [len(part["observations"]) for part in parts]
    data = {}
    for key in dict.fromkeys(key for part in parts for key in part):
        if key in MARKS or all(key in part for part in parts):
            filled = partial(np.full, fill_value=np.nan, dtype=np.float32)
            own = zip(parts, lengths, strict=True)
            data[key] = np.concatenate([p.pop(key) if key in p else filled(n) for p, n in own])
    clocks = {key: data.pop(key) for key in list(data) if isinstance(key, tuple)}
    starts = np.cumsum([0, *lengths])

    def place(row: int) -> str:
        i = np.searchsorted(starts, row, "right") - 1
        return f"{names[i]}, row {row - starts[i]} (from 0)"

    episode = np.repeat(np.arange(len(parts), dtype=np.int32), lengths)
    log = replace(named_log(data, sources, widths), place=place, episode=episode, grouped=True)
    return labelled(log, clocks, reading)


def numbered(episodes: Iterable[Mapping[Any, Any]]) -> Iterator[tuple[str, Arrays]]:
    for number, episode in enumerate(episodes):
        if not isinstance(episode, Mapping):
            raise UserError(f"episode {number} must be a dictionary of observations and actions.")
        yield f"episode {number}", leaves(episode)
