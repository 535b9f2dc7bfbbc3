"""`columns` for formats that name the numbers inside a vector, as ours and LeRobot's do."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mrfil_ray.data.demonstrations import Demonstrations
from mrfil_ray.data.readers.columns import look_up, plain
from mrfil_ray.data.reading import Reading, listed


def picked(demos: Demonstrations, chosen: Mapping[Any, Sequence[str]]) -> Demonstrations:
    """Only the cameras, keys or columns that `chosen` names, in its order."""
    for role, fields in {
        "observations": ("observations", "next_observations", "last_observations", "clean_spread"),
        "actions": ("actions", "last_actions"),
    }.items():
        if role not in chosen:
            continue
        wanted, layout_field = chosen[role], "layout" if role == "observations" else "action_layout"
        if role == "observations":
            demos = demos.with_cameras(
                [key for key in dict.fromkeys(wanted) if key in demos.cameras]
            )
            wanted = [name for name in wanted if name not in demos.cameras]
        names, layout = getattr(demos, f"{role[:-1]}_names"), getattr(demos, layout_field)
        sizes = layout if layout.keys() >= set(wanted) else dict.fromkeys(names, 1)
        keys, starts = list(sizes), np.cumsum([0, *sizes.values()])
        plains = [plain(key) for key in keys]
        at = [i for name in wanted if name.strip() for i in look_up(name, role, keys, plains)]
        order = [column for i in at for column in range(starts[i], starts[i + 1])]
        changed: dict[str, Any] = {
            field: values.take(order, -1)
            for field in fields
            if (values := getattr(demos, field)) is not None
        }
        changed[f"{role[:-1]}_names"] = tuple(names[i] for i in order if names)
        if layout:
            changed[layout_field] = {keys[i]: sizes[keys[i]] for i in at if sizes is layout}
        demos = replace(demos, **changed)
    return demos


def read_and_pick(
    read: Callable[[Reading], Demonstrations], inner: Iterable[str], reading: Reading
) -> Demonstrations:
    """Reads whole vectors for the roles where `columns` names only what is `inner` to them."""
    options, known = reading.options, {plain(name) for name in inner}
    later = {
        role: wanted
        for role, wanted in options.columns.items()
        if role in ("observations", "actions") and known >= {plain(name) for name in wanted}
    }
    first = {role: wanted for role, wanted in options.columns.items() if role not in later}
    demos = read(reading.choosing(first))
    for role, wanted in later.items():
        reading.taken[role] = listed(wanted)
    if "observations" in later:
        reading.taken.pop("cameras", None)
    return picked(demos, later)
