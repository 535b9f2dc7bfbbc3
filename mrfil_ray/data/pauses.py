"""Idle steps at the start of episodes, while a person reaches for the controls."""

import numpy as np

from mrfil_ray.data.demonstrations import Demonstrations
from mrfil_ray.data.scales import Scales

SHORTEST_PAUSE, LONGEST_PAUSE = 4, 5000


def onset(actions: np.ndarray, scales: Scales) -> int:
    """The row at which the controls begin to leave rest, or 0 if they never do."""
    rest = np.median(actions[:3], axis=0)
    unit = 0.5 * scales.action_spread + 3 * scales.action_noise + 1e-9
    away = (abs(actions - rest) / unit).max(1)
    # Two steps running, so that one twitch does not end the pause.
    row = int(((away[:-1] > 1) & (away[1:] > 1)).argmax())
    # A demonstrator who eases in has begun well before the controls are clearly away.
    while row > 1 and away[row - 2] < away[row - 1] > 0.15 * away[row]:
        row -= 1
    return row


def idle_rows(demos: Demonstrations) -> np.ndarray:
    """Opening rows that do nothing in the very state from which the demonstrator then sets off.

    A wait for something that the observation shows, such as a signal, happens in another state and
    is not among them.
    """
    found = [np.zeros(0, int)]
    if not demos.has_actions:
        return found[0]
    scales, long = Scales.of(demos), demos.lengths > SHORTEST_PAUSE + 1
    for start, end in zip(demos.starts[long], demos.ends[long], strict=True):
        length = onset(demos.actions[start : min(end, start + LONGEST_PAUSE)], scales)
        if length < SHORTEST_PAUSE:
            continue
        rows, go = np.arange(start, start + length), demos.observations[start + length]
        idle = scales.alike(demos.observations[rows], go, (start + length - rows)[:, None])
        if idle.sum() >= SHORTEST_PAUSE:
            found.append(rows[idle])
    return np.concatenate(found)


def without_pauses(demos: Demonstrations) -> Demonstrations:
    """Idle rows teach standing still only where they well outnumber the episodes' first actions."""
    if len(idle := idle_rows(demos)) < 2 * len(demos.ends):
        return demos
    kept = np.ones(len(demos), bool)
    kept[idle] = False
    return demos.keep(kept)
