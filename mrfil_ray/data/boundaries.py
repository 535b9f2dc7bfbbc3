"""Where a log's episodes end."""

from itertools import pairwise

import numpy as np

from mrfil_ray.data.log import FLAGS, MARKS, Log
from mrfil_ray.data.reading import Reading
from mrfil_ray.data.values import distances, spaced
from mrfil_ray.errors import UserError


def endings(
    log: Log, actionless: np.ndarray, named: bool, timed: bool, reading: Reading
) -> tuple[np.ndarray, np.ndarray]:
    """Each episode's last row, and whether it terminated there.

    `actionless` are the rows without any action, and `named` says that the source names episodes.
    `done` may mean a time-out, so only an explicit flag marks a termination.
    """
    last = len(log) - 1
    # Loggers leave the action empty beside an episode's last observation, or beside its first.
    opening = len(actionless) and actionless[0] == 0 and actionless[-1] != last
    closing = actionless[:0] if opening else actionless
    parted = np.flatnonzero(~log.same_episode()) if log.episode is not None else closing[:0]

    def raised(role: str) -> np.ndarray:
        """Moved on to the closing row, where one follows."""
        rows = np.flatnonzero(log.data[role]) if role in log.data else closing[:0]
        return np.asarray(rows + (np.isin(rows + 1, closing) & ~np.isin(rows, parted)))

    terminals, found = raised("terminals"), [parted]
    if not named:  # Beside an episode column, flags may stay set while a goal is held.
        found += [terminals, raised("timeouts"), raised("done")]
    if log.sections is not None and not timed:
        found.append(np.flatnonzero(np.diff(log.sections)))
    elif not named and not len(parted) and not any(role in log.data for role in FLAGS):
        found.append(actionless[1:] - 1 if opening else closing)
        limit = reading.options.episode_length
        if limit and last > limit and not len(found[-1]) and not timed:
            raise UserError(
                f"It has {len(log):,} rows, episodes last at most {limit}, and no column says "
                "where they end. Add an 'episode' or 'done' column, or name yours with "
                "--columns episode=NAME."
            )
    ends = np.unique(np.concatenate(found))
    if not log.grouped and (shift := misplacement(log, ends)):
        reading.say(
            f"Episodes' ends are marked a row {'late' if shift < 0 else 'early'}, as the "
            "observations show by where they jump. Read them at the jumps."
        )
        if shift < 0:
            for marks in (log.data[role] for role in MARKS if role in log.data):
                late = ends[ends > 0]
                marks[late - 1], marks[late] = np.fmax(marks[late - 1], marks[late]), np.nan
        ends, terminals = ends + shift, terminals + shift
    ends = np.append(ends[(ends >= 0) & (ends < last)], last)
    return ends, np.isin(ends, terminals)


def jumps(log: Log, rows: np.ndarray, ends: np.ndarray) -> float:
    """The share of `rows` after which the observations move as no step far from an end does."""
    seen = log.data["observations"]
    usual = np.setdiff1d(spaced(len(log) - 1), np.concatenate([ends - 1, ends, ends + 1]))
    rows = rows[(rows >= 0) & (rows < len(log) - 1)]
    if len(usual) < 10 or not len(rows):
        return 0.0
    longest = np.quantile(distances(seen, usual), 0.99)
    return float(np.mean(distances(seen, rows[spaced(len(rows))]) > 2 * longest))


def misplacement(log: Log, ends: np.ndarray) -> int:
    """By how many rows the ends must move to lie where the environment was reset."""
    inner = ends[ends < len(log) - 1]
    if not len(inner) or jumps(log, inner, ends) > 0.1:
        return 0
    return next((shift for shift in (-1, 1) if jumps(log, inner + shift, ends) > 0.6), 0)


def followed_by_reset(log: Log, ends: np.ndarray) -> np.ndarray:
    """Last rows whose next observation is the next episode's first, as auto-resets give."""
    seen, inner = log.data["observations"], ends[:-1]
    rows = inner[(log.data["next_observations"][inner] == seen[inner + 1]).all(1)]
    return rows if len(rows) == len(inner) and jumps(log, rows, ends) > 0.6 else rows[:0]


def unmarked_ends(log: Log, episode_length: int | None) -> np.ndarray:
    """Where episodes were cut off, in arrays that have no `timeouts`."""
    seen = log.data["observations"]
    ends = log.data["terminals"] == 1 if "terminals" in log.data else np.zeros(len(seen), bool)
    if log.paired:
        broken = ~log.continued()
        # Where most rows break off, the recording was thinned and breaks say nothing.
        ends[:-1] |= broken & (broken.sum() < len(broken) / 2)
        return ends
    bounds = np.unique([0, *(np.flatnonzero(ends) + 1), len(seen)])
    if episode_length:
        for start, end in pairwise(bounds):
            ends[start + episode_length - 1 : end : episode_length] = True
    elif not ends[-1] or np.diff(bounds).max() > 1000:
        raise UserError(
            "It has neither `timeouts` nor `next_observations`, so nothing says where episodes "
            "were cut off. Give --set episode_length=N (D4RL's is 1000), or --env."
        )
    return ends
