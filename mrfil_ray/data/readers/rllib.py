"""RLlib's recorded episodes: msgpack in a Parquet column, perhaps in fragments."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgpack
import numpy as np
import pyarrow as pa

from mrfil_ray.data.demonstrations import Demonstrations
from mrfil_ray.data.readers import PICKLE
from mrfil_ray.data.readers.arrays import Arrays, leaves, load, sorted_keys
from mrfil_ray.data.readers.episodic import from_episodes
from mrfil_ray.data.reading import Reading
from mrfil_ray.errors import UserError

REPEATED = "Left out steps that RLlib's recorder wrote again in later files: {}"


def decode(item: dict[Any, Any]) -> Any:
    """msgpack-numpy's arrays. Its own decoder would unpickle those of objects."""
    if b"nd" not in item:
        return item
    if item.get(b"kind"):
        return None
    array = np.frombuffer(item[b"data"], item[b"type"])
    return array.reshape(item[b"shape"]) if item[b"nd"] else array[0]


def stacked(steps: Any) -> Any:
    """A list of dictionaries as a dictionary of lists."""
    if isinstance(steps, list) and steps and isinstance(steps[0], Mapping):
        return {key: stacked([step[key] for step in steps]) for key in steps[0]}
    return steps


def fragment(state: dict[str, Any]) -> dict[str, Any]:
    """A row per step, without the look-back."""
    rows = {}
    for key in ("observations", "actions", "rewards"):
        if (data := stacked(state[key]["data"])) is None:
            raise UserError(PICKLE)
        for name, values in leaves({key: data}).items():
            rows[name] = values = load(values)[state[key]["lookback"] :]
            if key == "observations":
                rows[name], rows[f"next_{name}"] = values[:-1], values[1:]
    infos = state.get("infos") or {}
    infos = (infos.get("data") or [])[infos.get("lookback", 0) + 1 :]
    flags = [
        info.get("is_success", info.get("success")) for info in infos if isinstance(info, dict)
    ]
    return {
        "rows": rows,
        "start": state["t_started"],
        "end": state["t_started"] + len(rows["actions"] if "actions" in rows else rows["rewards"]),
        "success": [np.any(flag) for flag in flags if flag is not None],
        "terminated": state["is_terminated"],
    }


def from_items(columns: Iterable[pa.ChunkedArray], reading: Reading) -> Demonstrations:
    fragments: dict[str, list[dict[str, Any]]] = {}
    for column in columns:
        for item in column:
            state = msgpack.unpackb(item.as_buffer(), object_hook=decode, strict_map_key=False)
            fragments.setdefault(state["id_"], []).append(fragment(state))
    return from_episodes(joined(fragments, reading), reading)


def joined(
    fragments: dict[str, list[dict[str, Any]]], reading: Reading
) -> Iterator[tuple[str, Arrays]]:
    """Each step once, though the recorder by default writes all earlier ones in each file."""
    for name, parts in fragments.items():
        parts.sort(key=lambda part: (part["start"], part["end"]))
        new, reached = [], 0
        for part in parts:
            if known := max(min(reached, part["end"]) - part["start"], 0):
                reading.count(REPEATED, known, f"episode {name}")
            if part["end"] > part["start"]:
                new.append({key: values[known:] for key, values in part["rows"].items()})
            reached = max(reached, part["end"])
        if not new:
            continue
        arrays = {key: np.concatenate([rows[key] for rows in new]) for key in new[0]}
        arrays["terminals"] = np.array(any(part["terminated"] for part in parts))
        if flags := [flag for part in parts for flag in part["success"]]:
            arrays["success"] = np.array(flags)
        yield f"episode {name}", sorted_keys(arrays)
