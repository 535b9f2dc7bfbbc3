"""Time, for every format: it orders rows, drops repeats, parts episodes and shows gaps."""

from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from mrfil_ray.data.log import Clock, Log, Trust
from mrfil_ray.data.ordering import GAP, Order, forward_moves, interleaved, order_by
from mrfil_ray.data.reading import Reading
from mrfil_ray.errors import UserError

LONGEST_GAP = 10_000
"""Steps. Longer gaps count as this, so that step numbers cannot overflow."""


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
        told.append(1 + abs(np.diff(np.searchsorted(np.sort(lost), log.origins()))))
    return Timeline(log, reduce(np.maximum, told) if told else None, bool(used))


def without_strays(clock: Clock) -> Clock:
    """Where only restarts part episodes, a row far from both its neighbours may be any one's."""
    changes = np.flatnonzero(np.diff(clock.values, prepend=np.nan) != 0)
    moves = np.diff(clock.values[changes])
    if len(moves) < 20 or not (moves < 0).any():
        return clock
    limit = 5 * np.nanmedian(abs(moves))
    far = np.sign(moves) * (abs(moves) > limit)
    strays = np.pad(far[:-1] * far[1:] < 0, 1)
    sound, way = changes[~strays], np.sign(np.nanmedian(moves))
    restarts = np.diff(clock.values[sound]) * way < -limit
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
    before, after = log.episode, order.episode
    if before is not None and after is not None and (more := after[-1] - before.max()) > 0:
        reading.say(
            "Some episodes share a name, as when logs are joined: "
            f"'{clock.name}' tells {more:,} more episodes apart."
        )
    if order.rows is not None:
        log = log.take(order.rows)
    return replace(log, episode=order.episode)


def check_not_mixed(log: Log) -> None:
    if log.episode is not None and interleaved(log.episode):
        raise UserError("Rows of different episodes are mixed. Add a 'step' column, or sort.")


def steps_between(clock: Clock, order: Order, log: Log) -> np.ndarray:
    """1 from a row to the next where that is the next step, and otherwise 2 or more."""
    time, inside = clock.values, log.same_episode()
    if not len(forward := forward_moves(time, inside)):
        return np.full(len(inside), 2)
    moves = np.diff(time)
    if clock.counts:
        period, rows = 1.0, np.flatnonzero((moves != 1) & inside)
        if np.mean(forward == 1) < 0.1:
            raise UserError(
                f"{log.where(rows[0] + 1)}: the step does not follow the one before, whose next "
                "observation is therefore unknown. Add next_obs_0, ... columns or, if each row is "
                f"one step, give --columns time={clock.name}."
            )
    else:
        period = float(np.median(forward))
        jitter = 1.48 * np.median(abs(forward - period))
        odd = moves > max(GAP * period, period + 3 * jitter)
        rows = np.flatnonzero((odd | (moves == 0) if order.regular else odd) & inside)
        if len(rows) and not order.coarse:
            rows = rows[~made_up_for(rows, np.where(inside, moves, np.nan) / period)]
    steps = np.ones(len(moves), np.int16)
    steps[rows] = np.clip(np.rint(moves[rows] / period), 2, LONGEST_GAP)
    return steps


def made_up_for(rows: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """Whether a row was only stamped late, so that a long and a short move add up to two periods.

    An episode's last observation may also have the time of the step before it.
    """
    padded = np.pad(moves, 1, constant_values=np.nan)
    own, before, after = moves[rows], padded[rows], padded[rows + 2]
    tied = (np.fmax(before, after) > GAP) | np.isnan(after)
    return np.where(own == 0, tied, own + np.fmin(before, after) <= 1 + GAP)
