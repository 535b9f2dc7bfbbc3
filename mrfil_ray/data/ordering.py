"""What one column says of the order of a log's rows, if it behaves as a clock."""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from mrfil_ray.data.log import Clock, Log, Trust
from mrfil_ray.data.values import distances, spaced
from mrfil_ray.errors import UserError

GAP = 1.5
"""The number of periods past which a row is missing."""
NO_ROWS = np.zeros(0, int)


class Order(NamedTuple):
    rows: np.ndarray | None
    """In the order of time, without repeats and rows that have no time. None: as they are."""
    episode: np.ndarray | None
    regular: bool
    coarse: bool = False
    """It ticks less often than rows are written."""
    moved: np.ndarray = NO_ROWS
    repeats: np.ndarray = NO_ROWS


class Sorted(NamedTuple):
    rows: np.ndarray
    starts: np.ndarray
    """Whether each of them begins an episode."""
    moved: np.ndarray
    newest_first: bool
    shuffled: bool


def order_by(clock: Clock, log: Log) -> Order | None:
    """None if the column does not behave as a clock."""
    time, inside = clock.values, log.same_episode()
    grouped = log.episode is None or not (log.episode[1:] < log.episode[:-1]).any()
    if grouped and ((time[1:] > time[:-1]) | ~inside).all() and not np.isnan(time.sum()):
        if not len(moves := forward_moves(time, inside)):
            return None
        regular = is_regular(clock, moves)
        return (
            Order(None, log.episode, regular) if regular or clock.trust > Trust.DOUBTFUL else None
        )
    return None if (found := sort(clock, log)) is None else judged(clock, log, found)


def forward_moves(time: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """A sample of the steps by which time moves on within episodes."""
    rows = spaced(len(inside), 100_000)
    moves = (time[rows + 1] - time[rows])[inside[rows]]
    return np.asarray(moves[moves > 0])


def is_regular(clock: Clock, moves: np.ndarray) -> bool:
    period = np.median(moves)
    even = np.mean(abs(moves - period) <= 0.25 * period)
    return clock.counts or bool(even >= (0.8 if clock.trust == Trust.DOUBTFUL else 0.6))


def sort(clock: Clock, log: Log) -> Sorted | None:
    time, rows = clock.values, np.flatnonzero(np.isfinite(clock.values))
    if 2 * len(rows) <= len(log):
        return None
    inside = np.ones(len(rows) - 1, bool)
    if log.episode is not None:
        rows = rows[np.argsort(log.episode[rows], kind="stable")]
        inside = np.diff(log.episode[rows]) == 0
    moves = np.diff(time[rows])[inside]
    if not (moving := int(np.count_nonzero(moves))):
        return None
    period = float(np.quantile(abs(moves[moves != 0][spaced(moving)]), 0.25))
    origin = time[rows].min()
    from_zero = abs(origin) <= GAP * period

    if newest_first := bool(np.count_nonzero(moves < 0) >= 0.75 * moving):
        # A temperature that falls steadily is no clock, but nor does it end at zero.
        if clock.trust == Trust.DOUBTFUL and not (from_zero or clock.dates):
            return None
        rows, inside, moves = rows[::-1], inside[::-1], -moves[::-1]
    back = moves < 0
    if clock.counts or np.mean(moves == 0) < 0.05:  # Short episodes restart often.
        back &= time[rows[1:][inside]] != origin
    shuffled = bool(np.count_nonzero(back) > 0.25 * moving)

    starts = np.append(True, ~inside)
    if not shuffled:
        zero = origin if from_zero and log.episode is None else None
        starts = with_restarts(starts, time[rows], rows, log.data["observations"], period, zero)
    if len(moved := rows[1:][~starts[1:] & (np.diff(time[rows]) < 0)]):
        rows = rows[np.lexsort((time[rows], np.cumsum(starts)))]
    return Sorted(rows, starts, rows if newest_first else moved, newest_first, shuffled)


def judged(clock: Clock, log: Log, found: Sorted) -> Order | None:
    """A clock that needed sorting must then tick evenly, and give each instant one row."""
    rows, starts, moved, newest_first, shuffled = found
    time, seen = clock.values, log.data["observations"]
    moves = np.diff(time[rows])
    ties = np.flatnonzero(~starts[1:] & (moves == 0))
    same = alike(seen[rows[ties]], seen[rows[ties + 1]])
    repeats, clashes = ties[same], ties[~same]
    if not len(moves := moves[~starts[1:] & (moves > 0)]):
        return None
    coarse = len(clashes) > 0.25 * len(moves)
    regular = not coarse and is_regular(clock, moves)

    tangled = (shuffled and len(clashes) > 0.02 * len(moves)) or (coarse and clock.counts)
    if coarse and not shuffled and clock.trust > Trust.DOUBTFUL:
        tangled |= alternates(seen, round(1 + len(ties) / len(moves)))
    if tangled and not log.paired and (clock.trust == Trust.SURE or not shuffled):
        raise UserError(
            f"{log.where(rows[clashes[0]])}: rows that differ have the same '{clock.name}', so "
            "several logs seem to be mixed. Add an 'episode' column that tells them apart, or "
            f"give --columns {'step' if clock.counts else 'time'}= to ignore it."
        )
    if coarse and clock.name.strip() == "t":  # As a temperature in tenths of a degree does.
        return None
    if tangled or (not regular and clock.trust < (Trust.SURE if shuffled else Trust.NAMED)):
        return None

    dropped = NO_ROWS
    if len(repeats) and not coarse:
        dropped, labels = rows[repeats], np.delete(np.cumsum(starts), repeats)
        rows, starts = np.delete(rows, repeats), np.diff(labels, prepend=0) > 0
    if log.episode is not None and not shuffled and not interleaved(log.episode):
        # A name that comes back later, and after a pause, is another session's episode.
        run = np.cumsum(np.diff(log.episode, prepend=0) != 0)[rows]
        starts[1:] |= (np.diff(run) != 0) & (np.diff(time[rows]) > 5 * np.median(moves))
    rows, episode = in_file_order(
        rows, starts, newest_first and (clock.dates or log.episode is None)
    )
    as_they_are = len(rows) == len(log) and (rows[1:] > rows[:-1]).all()
    return Order(None if as_they_are else rows, episode, regular, coarse, moved, dropped)


def interleaved(episode: np.ndarray) -> bool:
    """As the rows of several environments that step together are."""
    runs = np.count_nonzero(np.diff(episode)) + 1
    return bool(runs > episode.max() + 1 and runs > len(episode) / 2)


def alike(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Row by row. An empty cell is like any value, but rows that have only frames differ."""
    return np.asarray(~((one < other) | (one > other)).any(-1) & bool(one.shape[-1]))


def alternates(seen: np.ndarray, every: int) -> bool:
    """Whether rows that far apart are closer than neighbours, as those of merged logs are."""
    rows = spaced(len(seen) - every)
    near, far = (np.median(distances(seen, rows, apart)) for apart in (1, every))
    return bool(far < 0.5 * near)


def with_restarts(
    starts: np.ndarray,
    time: np.ndarray,
    rows: np.ndarray,
    seen: np.ndarray,
    period: float,
    zero: float | None,
) -> np.ndarray:
    """Also marks where the clock starts again. At `zero`, it does even if the rows are alike."""
    starts, moves = starts.copy(), np.diff(time)
    if zero is not None:
        starts[1:] |= (time[1:] == zero) & (moves < -2.5 * period)
    bounds = np.append(np.flatnonzero(starts), len(starts))
    back = np.flatnonzero((moves < 0) & ~starts[1:])
    for i in np.unique(np.searchsorted(bounds, back, "right") - 1):
        own = slice(bounds[i], bounds[i + 1])
        starts[own][restarts(time[own].tolist(), rows[own], seen, period)] = True
    return starts


def restarts(time: list[float], rows: np.ndarray, seen: np.ndarray, period: float) -> list[int]:
    """A row that goes back in time is late if it fills a hole, and a repeat if it matches a row.

    Otherwise a new episode has begun, at the longest step back since time last moved on.
    """
    found, times, members = [], [time[0]], [0]
    longest, i = 0, 1
    while i < len(time):
        now = time[i]
        if now >= times[-1]:
            longest = 0 if now > times[-1] else longest
            times.append(now)
            members.append(i)
        else:
            if not longest or now - time[i - 1] < time[longest] - time[longest - 1]:
                longest = i
            at = bisect_left(times, now)
            before, after = times[at - 1] if at else -np.inf, times[at]
            if after - before > GAP * period and min(after - now, now - before) > period / 4:
                times.insert(at, now)
                members.insert(at, i)
            elif after != now or not alike(seen[rows[members[at]]], seen[rows[i]]):
                found.append(longest)
                times, members, i, longest = [time[longest]], [longest], longest, 0
        i += 1
    return found


def in_file_order(
    rows: np.ndarray, starts: np.ndarray, reverse: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Rows and their episode numbers, with episodes in the order that the file has them."""
    first = np.minimum.reduceat(rows, np.flatnonzero(starts))
    episode = np.argsort(np.argsort(-first if reverse else first))[np.cumsum(starts) - 1]
    if (np.diff(episode) >= 0).all():
        return rows, episode
    order = np.argsort(episode, kind="stable")
    return rows[order], episode[order]
