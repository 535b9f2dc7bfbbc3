"""Time, for every format: it orders rows, drops repeats, parts episodes and shows gaps."""

from bisect import bisect_left
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mrfil_ray.data.log import Clock, Log, Trust
from mrfil_ray.data.reading import Reading
from mrfil_ray.data.values import distances, spaced
from mrfil_ray.errors import UserError

GAP = 1.5
"""The number of periods past which a row is missing."""
LONGEST_GAP = 10_000
"""Steps. Longer gaps count as this, so that step numbers cannot overflow."""


class Order(NamedTuple):
    """What one clock says of a log."""

    rows: np.ndarray
    """The log's rows in the order of time, without repeats and those that have no time."""
    episode: np.ndarray
    regular: bool
    coarse: bool
    """It ticks less often than rows are written."""
    moved: np.ndarray
    repeats: np.ndarray


class Timeline(NamedTuple):
    log: Log
    steps: np.ndarray | None
    """How many steps passed from each row to the next, where anything tells it."""
    timed: bool


def in_time_order(log: Log, reading: Reading) -> Timeline:
    """A step counter goes first, and then the best clock. A step is whole only if both agree."""
    used, lost = list[tuple[int, Order]](), list[int]()
    if log.lost is not None and log.lost.any():
        lost += count_lost(log, log.lost, reading)
        log = log.take(np.flatnonzero(~log.lost))
    if log.episode is None and not log.paired:
        log = replace(log, clocks=[without_strays(clock) for clock in log.clocks])
    for counts in (True, False):
        orders = {
            i: order
            for i, clock in enumerate(log.clocks)
            if clock.counts == counts
            and not (used and clock.trust == Trust.DOUBTFUL)
            and (order := order_by(clock, log))
            # Beside a counter, an uneven clock is the wall clock of a simulation.
            and (order.regular or not used)
        }
        if orders:
            best = max(orders, key=lambda i: (orders[i].regular, log.clocks[i].trust, -i))
            lost += count_lost(log, np.isnan(log.clocks[best].values), reading)
            log = rearranged(log, log.clocks[best], orders[best], reading)
            used.append((best, orders[best]))
    reading.ignore(c.name for i, c in enumerate(log.clocks) if i not in dict(used))
    if not used:
        check_not_mixed(log)
    if log.paired:
        return Timeline(log, None, bool(used))
    told = [steps_between(log.clocks[i], order, log) for i, order in used]
    if lost and not any(order.regular for _, order in used):
        told.append(1 + np.abs(np.diff(np.searchsorted(np.sort(lost), log.origins()))))
    return Timeline(log, np.max(told, axis=0) if told else None, bool(used))


def without_strays(clock: Clock) -> Clock:
    """Where only restarts part episodes, a row far from both its neighbours may be any one's."""
    changes = np.flatnonzero(np.diff(clock.values, prepend=np.nan) != 0)
    moves = np.diff(clock.values[changes])
    if len(moves) < 20 or not (moves < 0).any():
        return clock
    limit = 5 * np.nanmedian(np.abs(moves))
    far = np.sign(moves) * (np.abs(moves) > limit)
    strays = np.pad(far[:-1] * far[1:] < 0, 1)
    restarts = np.diff(clock.values[changes[~strays]]) * np.sign(np.nanmedian(moves)) < -limit
    if not 0 < strays.mean() < 0.1 or not restarts.any():
        return clock
    lost = np.repeat(strays, np.diff(changes, append=len(clock.values)))
    return replace(clock, values=np.where(lost, np.nan, clock.values))


def count_lost(log: Log, lost: np.ndarray, reading: Reading) -> list[int]:
    """Returns where the marked rows are in the source."""
    if not len(rows := np.flatnonzero(lost)):
        return []
    text = "Left out rows whose time, episode or ending is missing or astray: {}"
    reading.count(text, len(rows), log.where(rows[0]))
    return list(log.origins()[rows])


def rearranged(log: Log, clock: Clock, order: Order, reading: Reading) -> Log:
    reading.take("step" if clock.counts else "time", [clock.name])
    for rows, text in (
        (order.moved, f"Sorted rows that were out of order by '{clock.name}': {{}}"),
        (order.repeats, "Left out repeated rows: {}"),
    ):
        if len(rows):
            reading.count(text, len(rows), log.where(rows.min()))
    if log.episode is not None and (more := order.episode[-1] - log.episode.max()) > 0:
        reading.say(
            "Some episodes share a name, as when logs are joined: "
            f"'{clock.name}' tells {more:,} more episodes apart."
        )
    if len(order.rows) < len(log) or (np.diff(order.rows) != 1).any():
        log = log.take(order.rows)
    return replace(log, episode=order.episode)


def interleaved(episode: np.ndarray) -> bool:
    """As the rows of several environments that step together are."""
    runs = np.count_nonzero(np.diff(episode)) + 1
    return bool(runs > episode.max() + 1 and runs > len(episode) / 2)


def check_not_mixed(log: Log) -> None:
    if log.episode is not None and interleaved(log.episode):
        raise UserError("Rows of different episodes are mixed. Add a 'step' column, or sort.")


def order_by(clock: Clock, log: Log) -> Order | None:
    """None if the column does not behave as a clock."""
    time, seen = clock.values, log.data["observations"]
    rows = np.flatnonzero(np.isfinite(time))
    if 2 * len(rows) <= len(log):
        return None
    episode = np.zeros(len(log), int) if log.episode is None else log.episode
    if (np.diff(episode) < 0).any():
        rows = rows[np.argsort(episode[rows], kind="stable")]
    inside = np.diff(episode[rows]) == 0
    moves = np.diff(time[rows])[inside]
    if not moves.any():
        return None
    period = float(
        np.quantile(np.abs(moves[moves != 0][spaced(int(np.count_nonzero(moves)))]), 0.25)
    )
    origin = time[rows].min()
    from_zero = abs(origin) <= GAP * period

    newest_first = np.count_nonzero(moves < 0) >= 0.75 * np.count_nonzero(moves)
    if newest_first:
        # A temperature that falls steadily is no clock, but nor does it end at zero.
        if clock.trust == Trust.DOUBTFUL and not (from_zero or clock.dates):
            return None
        rows, inside, moves = rows[::-1], inside[::-1], -moves[::-1]
    back = moves < 0
    if clock.counts or np.mean(moves == 0) < 0.05:  # Short episodes restart often.
        back &= time[rows[1:][inside]] != origin
    shuffled = np.count_nonzero(back) > 0.25 * np.count_nonzero(moves)

    starts, moved = np.append(True, ~inside), rows[1:][inside][moves < 0]
    if len(moved):
        if not shuffled:
            zero = origin if from_zero and log.episode is None else None
            starts = with_restarts(starts, time[rows], rows, seen, period, zero)
        moved = rows[1:][~starts[1:] & (np.diff(time[rows]) < 0)]
        if len(moved):
            rows = rows[np.lexsort((time[rows], np.cumsum(starts)))]
    if newest_first:
        moved = rows

    moves = np.diff(time[rows])
    ties = np.flatnonzero(~starts[1:] & (moves == 0))
    repeats = ties[alike(seen[rows[ties]], seen[rows[ties + 1]])]
    moves = moves[~starts[1:] & (moves > 0)]
    if not len(moves):
        return None
    clashes = len(ties) - len(repeats)
    coarse = clashes > 0.25 * len(moves)
    period = float(np.median(moves))
    evenness = 0.0 if coarse else np.mean(np.abs(moves - period) <= 0.25 * period)
    regular = clock.counts or evenness >= (0.8 if clock.trust == Trust.DOUBTFUL else 0.6)

    tangled = (shuffled and clashes > 0.02 * len(moves)) or (coarse and clock.counts)
    if coarse and not shuffled and clock.trust > Trust.DOUBTFUL:
        tangled |= alternates(seen, round(1 + len(ties) / len(moves)))
    if tangled and not log.paired and (clock.trust == Trust.SURE or not shuffled):
        raise UserError(
            f"{log.where(rows[np.setdiff1d(ties, repeats)[0]])}: rows that differ have the same "
            f"'{clock.name}', so several logs seem to be mixed. Add an 'episode' column that tells "
            f"them apart, or give --columns {'step' if clock.counts else 'time'}= to ignore it."
        )
    if tangled or (not regular and clock.trust < (Trust.SURE if shuffled else Trust.NAMED)):
        return None

    dropped = rows[:0]
    if len(repeats) and not coarse:
        dropped, labels = rows[repeats], np.delete(np.cumsum(starts), repeats)
        rows, starts = np.delete(rows, repeats), np.diff(labels, prepend=0) > 0
    if not clock.counts and not shuffled and not interleaved(episode):
        # A name that comes back later, and after a pause, is another session's episode.
        run = np.cumsum(np.diff(episode, prepend=0) != 0)[rows]
        starts[1:] |= (np.diff(run) != 0) & (np.diff(time[rows]) > 5 * period)
    latest_last = bool(newest_first) and (clock.dates or log.episode is None)
    rows, episode = in_file_order(rows, starts, latest_last)
    return Order(rows, episode, bool(regular), coarse, moved, dropped)


def alike(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Row by row. An empty cell is like any value."""
    return np.asarray(~((one < other) | (one > other)).any(-1))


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


def steps_between(clock: Clock, order: Order, log: Log) -> np.ndarray:
    """1 from a row to the next where that is the next step, and otherwise 2 or more."""
    moves, inside = np.diff(clock.values), log.same_episode()
    if not (forward := moves[inside & (moves > 0)]).size:
        return np.full(len(moves), 2)
    if clock.counts:
        period, whole = 1.0, moves == 1
        if np.mean(forward == 1) < 0.1:
            raise UserError(
                f"{log.where(np.argmax(inside & ~whole) + 1)}: the step does not follow the one "
                "before, whose next observation is therefore unknown. Add next_obs_0, ... columns "
                f"or, if each row is one step, give --columns time={clock.name}."
            )
    else:
        period = float(np.median(forward))
        jitter = 1.48 * np.median(np.abs(forward - period))
        whole = moves <= max(GAP * period, period + 3 * jitter)
        if not order.coarse:
            # A row that was stamped late, and followed early, hides no other.
            beside = np.pad(np.where(inside, moves, np.nan), 1, constant_values=np.nan)
            whole |= moves + np.fmin(beside[:-2], beside[2:]) <= (1 + GAP) * period
        if order.regular:
            # Two rows of one instant are two steps only if a longer step makes up for it.
            made_up = np.fmax(beside[:-2], beside[2:]) > GAP * period
            whole &= (moves != 0) | made_up | ~np.append(inside[1:], False)
    passed = np.clip(np.rint(moves / period), 2, LONGEST_GAP).astype(int)
    return np.where(whole | ~inside, 1, passed)
