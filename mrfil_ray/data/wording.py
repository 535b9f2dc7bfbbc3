"""What a check reports, and how it names columns."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

MOST_COLUMNS, MOST_NAMES = 8, 40
"""A finding needs only examples, whereas a user picks from a list of a file's names."""


@dataclass(frozen=True)
class Finding:
    level: Literal["error", "warning", "note"]
    """An error cannot be right and stops a run. A warning only looks odd."""
    text: str


def listed(items: Iterable[int | str], names: Sequence[str] = ()) -> str:
    """Names, or columns by their `names` or numbers. A long run reads 'obs_0 to obs_11'."""
    runs, most = list[list[str]](), MOST_COLUMNS
    for item in items:
        if isinstance(item, str):
            word, most = item, MOST_NAMES
        else:
            word = names[item] if names else str(item)
        before = runs[-1][-1] if runs else ""
        if re.sub(r"\d+(?=\D*$)", lambda m: str(int(m[0]) + 1), before) == word != before:
            runs[-1].append(word)
        else:
            runs.append([word])
    parts = [f"{run[0]} to {run[-1]}" if len(run) > 4 else ", ".join(run) for run in runs]
    more = sum(map(len, runs[most:]))
    return ", ".join(parts[:most]) + (f" and {more:,} more" if more else "")
