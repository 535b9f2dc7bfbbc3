"""What a check reports, and how it names columns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

MOST_NAMED = 8


@dataclass(frozen=True)
class Finding:
    level: Literal["error", "warning", "note"]
    """An error cannot be right and stops a run. A warning only looks odd."""
    text: str


def listed(columns: Iterable[int], names: Sequence[str] = ()) -> str:
    """By their names if they have any, and else by their numbers."""
    words = [names[column] if names else str(column) for column in columns]
    more = f" and {len(words) - MOST_NAMED} more" if words[MOST_NAMED:] else ""
    return ", ".join(words[:MOST_NAMED]) + more
