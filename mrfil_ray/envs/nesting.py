"""Dict and Tuple spaces, and their values, as flat lists of named parts."""

from collections.abc import Iterator
from typing import Any

from gymnasium import Space, spaces


def children(space: Space[Any]) -> dict[Any, Space[Any]] | None:
    if isinstance(space, spaces.Dict):
        return space.spaces
    return dict(enumerate(space.spaces)) if isinstance(space, spaces.Tuple) else None


def leaves(space: Space[Any], name: str = "") -> dict[str, Space[Any]]:
    """Nested keys are joined by a slash. A space with no parts has the name ""."""
    if (parts := children(space)) is None:
        return {name: space}
    found = (leaves(part, f"{name}/{key}" if name else str(key)) for key, part in parts.items())
    return {key: leaf for part in found for key, leaf in part.items()}


def taken_apart(space: Space[Any], value: Any) -> list[Any]:
    """In the order of `leaves`."""
    if (parts := children(space)) is None:
        return [value]
    return [leaf for key, part in parts.items() for leaf in taken_apart(part, value[key])]


def put_together(space: Space[Any], values: Iterator[Any]) -> Any:
    if (parts := children(space)) is None:
        return next(values)
    whole = {key: put_together(part, values) for key, part in parts.items()}
    return whole if isinstance(space, spaces.Dict) else tuple(whole.values())
