"""From arrays as recordings hold them to whole transitions. Every reader ends here."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from mrfil_ray.data.demonstrations import Demonstrations, episode_sums, same_length
from mrfil_ray.errors import UserError

MAX_BYTES = 16 * 2**30
MAX_NESTING = 8


def check_size(declared: float) -> None:
    """Called with what a file says it holds, before any of that is unpacked."""
    if declared > MAX_BYTES:
        raise UserError(
            f"It declares {declared / 2**30:,.0f} GiB of data, and the limit is "
            f"{MAX_BYTES // 2**30} GiB. Save fewer episodes."
        )


def numbers(name: str, values: Any) -> np.ndarray:
    """Float32 with one row per step."""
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
        raise UserError(f"{name} has the shape {array.shape}. Images are not supported.")
    return array.reshape(len(array), int(np.prod(array.shape[1:])))


def single(name: str, values: Any) -> np.ndarray:
    array = numbers(name, values)
    if array.shape[1] != 1:
        raise UserError(f"{name} must have one value per step, not {array.shape[1]}.")
    return array[:, 0]


def flags(name: str, values: Any, count: int) -> np.ndarray:
    if values is None:
        return np.zeros(count, bool)
    array = values if getattr(values, "dtype", None) == np.dtype(bool) else single(name, values)
    array = np.asarray(array).reshape(-1)
    same_length(name, array, count)
    if array.dtype != bool and len(odd := np.flatnonzero((array != 0) & (array != 1))):
        raise UserError(f"{name} must be 0 or 1, but row {odd[0]} (from 0) is {array[odd[0]]}.")
    return array.astype(bool, copy=False)


def leaves(values: Any, name: str = "", depth: int = 0) -> dict[str, np.ndarray]:
    if not isinstance(values, Mapping):
        return {name: numbers(f"observations {name}".strip(), values)}
    if depth >= MAX_NESTING:
        raise UserError(f"Observations are nested more than {MAX_NESTING} deep.")
    parts = (leaves(values[k], f"{name}/{k}" if name else k, depth + 1) for k in sorted(values))
    return {key: leaf for part in parts for key, leaf in part.items()}


def flatten(values: Any) -> tuple[np.ndarray, dict[str, int]]:
    """Observations, and their layout if they are a dictionary of arrays."""
    parts = leaves(values)
    if "" in parts:
        return parts[""], {}
    if not parts:
        raise UserError("There are no vector observations.")
    for key, part in parts.items():
        same_length(f"observations {key}", part, len(next(iter(parts.values()))))
    return np.hstack(list(parts.values())), {key: part.shape[1] for key, part in parts.items()}


def from_rows(
    observations: Any,
    actions: Any = None,
    next_observations: Any = None,
    terminals: Any = None,
    timeouts: Any = None,
    rewards: Any = None,
) -> Demonstrations:
    """One row per step. Without next observations, each episode's last step is left out."""
    observations, layout = flatten(observations)
    count = len(observations)
    if not count:
        raise UserError("It is empty: there are no steps.")
    actions = np.zeros((count, 0), np.float32) if actions is None else numbers("actions", actions)
    terminals, timeouts = flags("terminals", terminals, count), flags("timeouts", timeouts, count)
    rewards = None if rewards is None else single("rewards", rewards)
    following = observations if next_observations is None else flatten(next_observations)[0]
    # Validated whole first, so that a message names the row as the file numbers it.
    whole = Demonstrations(
        observations, actions, following, terminals, timeouts, rewards, None, layout
    )
    if next_observations is not None:
        return whole
    usable = whole.lengths > 1
    spans = list(zip(whole.starts[usable].tolist(), whole.ends[usable].tolist(), strict=True))

    def shifted(column: np.ndarray, by: int) -> np.ndarray:
        return np.concatenate([column[:0], *(column[a + by : b - 1 + by] for a, b in spans)])

    return Demonstrations(
        shifted(observations, 0),
        shifted(actions, 0),
        shifted(observations, 1),
        shifted(terminals, 1),
        shifted(whole.timeouts, 1),
        None if rewards is None else shifted(rewards, 0),
        None if whole.returns is None else whole.returns[usable],
        layout,
    )


class Episode(NamedTuple):
    """T actions with T + 1 observations, or with T and perhaps their next observations."""

    observations: Any
    actions: Any = None
    rewards: Any = None
    terminated: bool = False
    next_observations: Any = None


def transitions(episode: Episode) -> tuple[dict[str, np.ndarray], dict[str, int]]:
    seen, layout = flatten(episode.observations)
    if episode.next_observations is None:
        rows = {"observations": seen[:-1], "next_observations": seen[1:]}
    else:
        rows = {"observations": seen, "next_observations": flatten(episode.next_observations)[0]}
        same_length("next_observations", rows["next_observations"], len(seen))
    count = len(rows["observations"])
    actions = np.zeros((count, 0)) if episode.actions is None else episode.actions
    given = {"actions": numbers("actions", actions)}
    if episode.rewards is not None:
        given["rewards"] = single("rewards", episode.rewards)
    for name, column in given.items():
        if len(column) not in (count, len(seen)):
            raise UserError(f"It is ragged: {len(seen)} observations, but {len(column)} {name}.")
        rows[name] = column[:count]
    if "rewards" in given:
        rows["returns"] = np.array([given["rewards"].sum(dtype=np.float64)])
    return rows, layout


def from_episodes(episodes: Iterable[tuple[str, Episode]]) -> Demonstrations:
    """Episodes, each with the name that a message about it should use."""
    parts: list[dict[str, np.ndarray]] = []
    terminated, first = [], None
    for name, episode in episodes:
        try:
            rows, layout = transitions(episode)
        except UserError as error:
            raise UserError(f"{name}: {error}") from None
        sizes = (rows["observations"].shape[1], rows["actions"].shape[1], layout)
        if not len(rows["observations"]):
            continue
        if sizes != (first := first or sizes):
            raise UserError(
                f"{name} has {sizes[0]} observation and {sizes[1]} action columns, but earlier "
                f"episodes have {first[0]} and {first[1]}, or other keys."
            )
        parts.append(rows)
        terminated.append(bool(episode.terminated))
    if first is None:
        raise UserError("It is empty: no episode has a whole transition.")
    shared = [name for name in parts[0] if all(name in part for part in parts)]
    ends = np.cumsum([len(part["observations"]) for part in parts])
    terminals, timeouts = np.zeros((2, ends[-1]), bool)
    terminals[ends - 1], timeouts[ends - 1] = terminated, True
    joined = {name: np.concatenate([part.pop(name) for part in parts]) for name in shared}
    return Demonstrations(**joined, terminals=terminals, timeouts=timeouts, layout=first[2])


def from_d4rl(arrays: Mapping[str, Any], episode_length: int | None) -> Demonstrations:
    """D4RL's keys, which are also our own."""
    names = ("observations", "actions", "next_observations", "terminals", "timeouts", "rewards")
    given = {name: arrays[name] for name in names if name in arrays}
    if "timeouts" not in given:
        given["timeouts"] = unmarked_ends(given, episode_length)
    demos = from_rows(**given)
    if "episode_returns" in arrays and demos.rewards is not None:
        demos = replace(demos, returns=np.asarray(arrays["episode_returns"], float).ravel())
    if "clean_spread" in arrays:
        demos = replace(demos, clean_spread=np.asarray(arrays["clean_spread"], float))
    if "observation_keys" in arrays:
        keys, sizes = arrays["observation_keys"].tolist(), arrays["observation_sizes"].tolist()
        demos = replace(demos, layout=dict(zip(keys, sizes, strict=True)))
    return demos


def unmarked_ends(given: Mapping[str, Any], episode_length: int | None) -> np.ndarray:
    """Where episodes were cut off, in a recording that has no `timeouts`."""
    seen = flatten(given["observations"])[0]
    ends = flags("terminals", given.get("terminals"), len(seen)).copy()
    if "next_observations" in given:
        following = flatten(given["next_observations"])[0]
        if following.shape != seen.shape:
            return ends
        broken = (following[:-1] != seen[1:]).any(1)
        # Where most rows break off, the recording was thinned and breaks say nothing.
        ends[:-1] |= broken & (broken.sum() < len(broken) / 2)
        return ends
    bounds = np.unique([0, *(np.flatnonzero(ends) + 1), len(seen)])
    if episode_length:
        for start, end in pairwise(bounds):
            ends[start + episode_length - 1 : end : episode_length] = True
    elif len(seen) and (not ends[-1] or np.diff(bounds).max() > 1000):
        raise UserError(
            "It has neither `timeouts` nor `next_observations`, so nothing says where episodes "
            "were cut off. Give --set episode_length=N (D4RL's is 1000), or --env."
        )
    return ends


def to_d4rl(demos: Demonstrations) -> dict[str, np.ndarray]:
    arrays = demos.columns()
    if not demos.has_actions:
        del arrays["actions"]
    if demos.rewards is not None and demos.returns is not None:
        sums = episode_sums(demos.rewards, demos.starts)
        if not np.allclose(demos.returns, sums, rtol=1e-5):
            arrays["episode_returns"] = demos.returns
    if demos.clean_spread is not None:
        arrays["clean_spread"] = demos.clean_spread
    if demos.layout:
        arrays["observation_keys"] = np.array(list(demos.layout))
        arrays["observation_sizes"] = np.array(list(demos.layout.values()))
    return arrays
