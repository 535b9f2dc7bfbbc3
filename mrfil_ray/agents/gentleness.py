"""Limits on actions, from how far and how fast the demonstrator moved them."""

import numpy as np

from mrfil_ray.data.episodes import Episodes

SMOOTH = 0.1
"""An action is smooth if no step changes it by more than this share of its bounds' width."""
MULTIPLE = 2
"""Of a smooth action's demonstrated range and rate."""
ROUNDING = 4
"""Significant digits of a limit."""


def rounded(value: float) -> float:
    return float(f"{value:.{ROUNDING}g}")


def fastest_changes(demos: Episodes, width: np.ndarray) -> list[float | None]:
    """Each smooth action's. One that never changes has no scale to be limited by."""
    if demos.thinned or not (follows := demos.follows()).any():
        return [None] * len(width)
    changes = abs(np.diff(demos.actions, axis=0))[follows]
    if demos.last_actions is not None and demos.last_rows is not None:
        known = demos.last_rows < len(demos)
        last = demos.last_actions[known] - demos.actions[demos.last_rows[known]]
        changes = np.vstack([changes, abs(last)])
    pairs = zip(changes.max(0).tolist(), width, strict=True)
    return [most if 0 < most <= SMOOTH * span else None for most, span in pairs]


def gentle_rates(
    demos: Episodes, width: np.ndarray, followed: list[int | None]
) -> list[float | None]:
    """A target's first change is from the column that follows it."""
    rates, firsts = fastest_changes(demos, width), demos.take(demos.time == 0)
    for i, column in enumerate(followed):
        if (most := rates[i]) and column is not None:
            jumps = abs(firsts.actions[:, i] - firsts.observations[:, column])
            rates[i] = float(jumps.max(initial=most))
    rates = [most and rounded(MULTIPLE * most) for most in rates]
    return rates if any(rates) else []


def gentle_ranges(
    demos: Episodes, low: np.ndarray, high: np.ndarray
) -> list[tuple[float, float] | None]:
    """Only those that are tighter than the bounds."""
    least, most = demos.actions.min(0), demos.actions.max(0)
    margin = (MULTIPLE - 1) * (most - least) / 2
    least, most = np.maximum(least - margin, low), np.minimum(most + margin, high)
    ranges = [
        (float(a), float(b)) if smooth and (a > lowest or b < highest) else None
        for a, b, lowest, highest, smooth in zip(
            least, most, low, high, fastest_changes(demos, high - low), strict=True
        )
    ]
    return ranges if any(ranges) else []


def switches(demos: Episodes, width: np.ndarray) -> list[tuple[int, float, float]]:
    """Actions that take just two values, well apart."""
    actions = demos.actions
    actions = actions if demos.last_actions is None else np.vstack([actions, demos.last_actions])
    least, most = actions.min(0), actions.max(0)
    found = ((actions == least) | (actions == most)).all(0) & (most - least > SMOOTH * width)
    return [(int(i), float(least[i]), float(most[i])) for i in np.flatnonzero(found)]
