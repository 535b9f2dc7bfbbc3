"""RLlib's recorded episodes: msgpack in a Parquet column, perhaps in fragments."""

from collections.abc import Iterable, Mapping
from typing import Any

import msgpack
import numpy as np
import pyarrow as pa

from mrfil_ray.data.assemble import Episode, flatten, from_episodes, numbers
from mrfil_ray.data.demonstrations import Demonstrations
from mrfil_ray.data.readers import PICKLE
from mrfil_ray.errors import UserError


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


def from_items(columns: Iterable[pa.ChunkedArray]) -> Demonstrations:
    fragments: dict[str, list[dict[str, Any]]] = {}
    for column in columns:
        for item in column:
            state = msgpack.unpackb(item.as_buffer(), object_hook=decode, strict_map_key=False)
            kept = {key: state[key] for key in ("t_started", "t", "is_terminated")}
            for key in ("observations", "actions", "rewards"):
                data, lookback = stacked(state[key]["data"]), state[key]["lookback"]
                if data is None:
                    raise UserError(PICKLE)
                if key == "observations":
                    rows, kept["layout"] = flatten(data)
                kept[key] = (rows if key == "observations" else numbers(key, data))[lookback:]
            fragments.setdefault(state["id_"], []).append(kept)
    return from_episodes((f"episode {name}", join(parts)) for name, parts in fragments.items())


def join(parts: list[dict[str, Any]]) -> Episode:
    parts.sort(key=lambda part: part["t_started"])
    edges = np.cumsum(list(parts[0]["layout"].values()))[:-1]

    def joined(key: str, rows: slice = slice(None)) -> Any:
        whole = np.concatenate([part[key][rows] for part in parts])
        if key == "observations" and parts[0]["layout"]:
            return dict(zip(parts[0]["layout"], np.split(whole, edges, 1), strict=True))
        return whole

    return Episode(
        joined("observations", slice(None, -1)),
        joined("actions"),
        joined("rewards"),
        parts[-1]["is_terminated"],
        joined("observations", slice(1, None)),
    )
