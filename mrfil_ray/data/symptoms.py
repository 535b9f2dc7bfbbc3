"""Faults of logging that a recording shows by itself."""

from collections.abc import Iterator

import numpy as np

from mrfil_ray.data.demonstrations import Demonstrations
from mrfil_ray.data.pauses import SHORTEST_PAUSE
from mrfil_ray.data.scales import Scales, changes, followed, rms, some_rows
from mrfil_ray.data.wording import Finding, listed

FEWEST_ROWS, MOST_EPISODES = 20, 1000
OVERRIDE = "or give --set trust_demos=true."


def symptoms(demos: Demonstrations, scales: Scales) -> Iterator[Finding]:
    if demos.has_actions and len(demos) >= FEWEST_ROWS:
        found = copied_state(demos, scales), late_actions(demos), ends_at_home(demos, scales)
        yield from filter(None, found)


def explained(inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """[i, j]: the share of target j's mean square that a multiple of input i accounts for."""
    sizes = np.outer(rms(inputs), rms(targets)) * len(inputs)
    return np.asarray(np.square(inputs.T @ targets / (sizes + 1e-30)))


def copied_state(demos: Demonstrations, scales: Scales) -> Finding | None:
    """Measured positions logged as commands, as when an arm is guided by hand."""
    rows = some_rows(demos)
    states, actions = demos.observations[rows].astype(float), demos.actions[rows].astype(float)
    twins = explained(actions - actions.mean(0), states - states.mean(0)).argmax(1)
    speed = scales.speed[twins]
    copied = (rms(actions - states[:, twins]) < 0.1 * speed) & (scales.noise[twins] < 0.5 * speed)
    # A copy of a moving target is right, and shows in another column that pursues it.
    moves = changes(demos, rows)
    for action in np.flatnonzero(copied):
        gaps = actions[:, [action]] - states
        pursuit = (gaps * moves).mean(0) > 0.5 * rms(gaps) * rms(moves)
        copied[action] = not np.delete(pursuit, twins[action]).any()
    if not copied.any():
        return None
    text = (
        f"Action column {listed(np.flatnonzero(copied), demos.action_names)} is a copy of "
        f"observation column {listed(twins[copied], demos.observation_names)}, so it only tells "
        "the system to stay where it is. Log the commands that were sent"
    )
    if copied[scales.action_spread > 0].all():
        return Finding("error", f"{text}, leave the actions out, {OVERRIDE}")
    return Finding("warning", f"{text}, unless that is meant.")


def late_actions(demos: Demonstrations) -> Finding | None:
    """Each row holds the action that led to it, rather than the one taken in it."""
    rows, starts = followed(demos, some_rows(demos)), followed(demos, demos.starts[:MOST_EPISODES])
    if len(rows) < FEWEST_ROWS:
        return None
    moves = changes(demos, rows)
    own, later = (
        1 - explained(demos.actions[rows + k].astype(float), moves).max(0) for k in (0, 1)
    )
    late, timely = (later < 0.01) & (own > 20 * later + 1e-3), (own < 0.2) & (own < later)
    mend = "Move the actions up by one row in each episode"
    if late.any() and not timely.any():
        columns = listed(np.flatnonzero(late), demos.observation_names)
        return Finding(
            "error",
            f"The actions are a row late: each step of observation column {columns} follows the "
            f"next row's action, and not its own. {mend}, {OVERRIDE}",
        )
    first, second = (np.linalg.norm(demos.actions[starts + k], axis=1) for k in (0, 1))
    usual = np.linalg.norm(rms(demos.actions[rows]))
    if len(starts) > 1 and not first.any() and second.all() and np.median(second) > 0.5 * usual:
        return Finding(
            "warning",
            "Every episode's first action is zero, and its second is not, as when the actions are "
            f"logged a row late. If so: {mend.lower()}.",
        )
    return None


def ends_at_home(demos: Demonstrations, scales: Scales) -> Finding | None:
    """The log ran on after the task, so the start state is shown as the place to stay."""
    long = np.flatnonzero(demos.lengths > 2 * SHORTEST_PAUSE)[:MOST_EPISODES]
    starts, ends = demos.starts[long], demos.ends[long]
    last = demos.next_observations[ends - 1]
    home = scales.alike(last, demos.observations[starts], (ends - starts)[:, None])
    resting = scales.alike(last, demos.observations[ends - SHORTEST_PAUSE], SHORTEST_PAUSE)
    # A regulator also ends where it began, but it never left.
    away = (starts[:, None] + np.outer(ends - starts, [0.25, 0.5, 0.75])).astype(int)
    left = ~scales.alike(
        demos.observations[away], last[:, None], (ends[:, None] - away)[..., None]
    ).all(1)
    if (home & resting & left).sum() <= 0.75 * min(len(demos.ends), MOST_EPISODES):
        return None
    return Finding(
        "warning",
        "The episodes end idling where they started, which teaches a policy to stay at the start. "
        "End each one when its task is done, before the return home.",
    )
