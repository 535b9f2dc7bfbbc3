"""How findings name columns."""

from collections.abc import Iterable, Sequence

MOST_NAMED = 8


def listed(columns: Iterable[int], names: Sequence[str] = ()) -> str:
    """By their names if they have any, and else by their numbers."""
    words = [names[column] if names else str(column) for column in columns]
    more = f" and {len(words) - MOST_NAMED} more" if words[MOST_NAMED:] else ""
    return ", ".join(words[:MOST_NAMED]) + more
