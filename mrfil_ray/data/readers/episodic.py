"""Named arrays for each episode, as most formats but tables hold them."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mrfil_ray.data.assemble import assemble
from mrfil_ray.data.demonstrations import Demonstrations, NoTransitions
from mrfil_ray.data.log import MARKS, VECTORS, Log
from mrfil_ray.data.readers.arrays import (
    Arrays,
    Sources,
    find,
    joined,
    leaves,
    load,
    named_log,
)
from mrfil_ray.data.readers.cameras import cameras_of, with_cameras
from mrfil_ray.data.readers.labels import as_marks, labelled
from mrfil_ray.data.reading import Reading
from mrfil_ray.errors import UserError


def from_episodes(episodes: Iterable[tuple[str, Arrays]], reading: Reading) -> Demonstrations:
    """Each comes with the name that a message should use, and has T or T + 1 observations."""
    parts: list[dict[Any, np.ndarray]] = []
    names, cameras, found, first = [], [], {}, None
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
        cameras.append(cameras_of(arrays, sources, len(part["observations"]), reading))
    if first is None:
        raise NoTransitions("It is empty: no episode has a whole transition.")
    lengths = [len(part["observations"]) for part in parts]
    log = concatenated(parts, names, lengths, *first, reading)
    return assemble(with_cameras(log, cameras, lengths, reading), reading)


def episode_rows(
    arrays: Arrays, sources: Sources, reading: Reading
) -> tuple[dict[Any, np.ndarray], dict[str, list[int]]]:
    """A row per observation: where there are T + 1, the last row has no action."""
    rows: dict[Any, np.ndarray] = {}
    widths = {}
    for role in (*VECTORS, "rewards"):
        if role in sources:
            values, widths[role] = joined(role, sources, arrays)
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
    lengths: list[int],
    sources: Sources,
    widths: dict[str, list[int]],
    reading: Reading,
) -> Log:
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
