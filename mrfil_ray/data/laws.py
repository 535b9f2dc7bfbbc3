"""Laws of motion: each column's change in a step, as a short linear sum fitted to real steps."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np

from mrfil_ray.data.episodes import Episodes

MOST_COLUMNS, MOST_TERMS, FEWEST_STEPS = 48, 8, 60
LAGS = 3
"""Earlier actions and the last change stand in for latency and for hidden velocities."""


class Kind(IntEnum):
    """What a term of a law reads."""

    STATE = 0
    LAST_CHANGE = 1
    ACTION = 2
    SWITCH = 3
    """Which side of the middle of its range an action is on: all that some grippers read."""


ACTING = (Kind.ACTION, Kind.SWITCH)


@dataclass(frozen=True)
class Steps:
    """Some rows and columns of a store, with NaN for what it did not record."""

    states: np.ndarray
    last_changes: np.ndarray
    actions: np.ndarray
    """[lag, row, column]."""
    middle: np.ndarray
    """Of each action's range."""
    changes: np.ndarray
    """Of each column and, last, of whether the episode terminated. Only free motion counts."""

    @cached_property
    def inputs(self) -> np.ndarray:
        switches = np.sign(self.actions[0] - self.middle)
        return np.hstack([self.states, self.last_changes, *self.actions, switches])

    def openings(self) -> Steps:
        """The rows that nothing recorded leads up to, as if they began at rest."""
        rows = np.isnan(self.last_changes).any(1)
        states, actions = self.states[rows], self.actions[[0] * LAGS][:, rows]
        return Steps(states, np.zeros_like(states), actions, self.middle, self.changes[rows])

    @cached_property
    def legend(self) -> tuple[np.ndarray, np.ndarray]:
        """Each input's `Kind`, and its column of the states or the actions."""
        sizes = [self.states.shape[1]] * 2 + [len(self.middle)] * (LAGS + 1)
        kinds = [Kind.STATE, Kind.LAST_CHANGE, *[Kind.ACTION] * LAGS, Kind.SWITCH]
        return np.repeat(kinds, sizes), np.concatenate([np.arange(size) for size in sizes])


@dataclass(frozen=True)
class Window:
    """A choice of a store's rows and columns. Only those and their neighbours are ever read."""

    store: Episodes
    rows: np.ndarray
    columns: np.ndarray
    middle: np.ndarray

    def steps(self, stride: float = 1, lead: int = 0) -> Steps:
        """As if a step took `stride` rows, and each action stood `lead` rows after its state."""
        actions = [between(self.action, lead - lag * stride) for lag in range(LAGS)]
        before, now, after = (between(self.state, offset) for offset in (-stride, 0, stride))
        terminals = self.store.terminals[self.rows]
        moved = np.where(on_stop(after) | terminals[:, None], np.nan, after - now)
        # Many formats record a termination as a time-out.
        changes = np.column_stack(
            [moved, np.where(self.store.timeouts[self.rows], np.nan, terminals)]
        )
        return Steps(now, now - before, np.array(actions), self.middle, changes)

    def action(self, ahead: int) -> np.ndarray:
        return self.read(self.store.actions, ahead, np.arange(len(self.middle)))

    def state(self, ahead: int) -> np.ndarray:
        if ahead > 0:
            return self.read(self.store.next_observations, ahead - 1, self.columns)
        return self.read(self.store.observations, ahead, self.columns)

    def read(self, array: np.ndarray, ahead: int, columns: np.ndarray) -> np.ndarray:
        store, rows = self.store, self.rows
        other = (rows + ahead).clip(0, len(store) - 1)
        recorded = store.episode[other] == store.episode[rows]
        recorded &= store.time[other] - store.time[rows] == ahead
        return np.where(recorded[:, None], array[np.ix_(other, columns)].astype(float), np.nan)


def on_stop(states: np.ndarray) -> np.ndarray:
    """Where a column is at an end of its range, which cuts motion short. A flag has no stops."""
    at_end = (states == np.fmin.reduce(states)) | (states == np.fmax.reduce(states))
    return np.asarray(at_end & (at_end.mean(0) < 0.98 * np.isfinite(states).mean(0)))


def between(value: Callable[[int], np.ndarray], offset: float) -> np.ndarray:
    """At a fraction of a row, read from the parabola through a row and its two neighbours."""
    if offset == int(offset):
        return value(int(offset))
    before, now, after = value(-1), value(0), value(1)
    return now + offset * (after - before) / 2 + offset**2 * (after - 2 * now + before) / 2


@dataclass(frozen=True)
class Law:
    target: int
    """Its place in `Steps.changes`."""
    terms: np.ndarray
    """Their places in `Steps.inputs`."""
    weights: np.ndarray
    constant: float
    error: float
    """The mean square of what it leaves unexplained in the real steps."""
    variance: float
    """Of the real changes."""
    low: np.ndarray
    high: np.ndarray
    """The range of each term's input in the real steps."""

    def residuals(self, steps: Steps) -> np.ndarray:
        predicted = steps.inputs[:, self.terms] @ self.weights + self.constant
        return np.asarray(steps.changes[:, self.target] - predicted)

    def covers(self, steps: Steps) -> np.ndarray:
        """The rows that it can speak of without extrapolating."""
        inputs, slack = steps.inputs[:, self.terms], 0.1 * (self.high - self.low)
        inside = ((inputs >= self.low - slack) & (inputs <= self.high + slack)).all(1)
        return np.asarray(inside & np.isfinite(steps.changes[:, self.target]))

    def driver(self, steps: Steps) -> int | None:
        """The action that weighs most in it, if any does."""
        kinds, sources = (column[self.terms] for column in steps.legend)
        strength = abs(self.weights) * (self.high - self.low) * np.isin(kinds, ACTING)
        return int(sources[strength.argmax()]) if strength.any() else None

    def driven(self, steps: Steps) -> np.ndarray:
        """Each row's change, less what momentum alone would have made."""
        return np.asarray(steps.changes[:, self.target] - self.part(steps, Kind.LAST_CHANGE))

    def part(self, steps: Steps, *kinds: Kind) -> np.ndarray:
        """What the terms of these kinds add to each row's change."""
        chosen = np.isin(steps.legend[0][self.terms], kinds)
        terms, weights = self.terms[chosen], self.weights[chosen]
        inputs = steps.inputs[:, terms]
        return inputs @ weights


def liveliest(real: Episodes) -> np.ndarray:
    """The columns to fit laws to: if there are too many, those that follow the actions best."""
    changes = (real.next_observations - real.observations).astype(float)
    changes -= changes.mean(0)
    total = np.square(changes).sum(0)
    basis = np.linalg.qr(real.actions - real.actions.mean(0, dtype=float))[0]
    share = np.square(basis.T @ changes).sum(0) / np.where(total > 0, total, np.inf)
    return np.sort(np.argsort(-share, kind="stable")[:MOST_COLUMNS])


def fit_laws(real: Steps, allowed: np.ndarray) -> list[Law]:
    """A law for each column that changes often enough, from the `allowed` inputs."""
    offered = np.flatnonzero(allowed)
    inputs = real.inputs[:, offered]
    whole, laws = np.isfinite(inputs).all(1), []
    for target, changes in enumerate(real.changes.T):
        rows = whole & np.isfinite(changes)
        if rows.sum() < FEWEST_STEPS:
            continue
        known, changes = inputs[rows], changes[rows]
        centred, moves = known - known.mean(0), changes - changes.mean()
        # A target position seems to say little, until the column's own position is in the law.
        own = target if target < real.states.shape[1] else None
        terms, weights = pruned(centred, moves, select(centred, moves, own))
        if terms:
            used = known[:, terms]
            rest = changes - used @ weights
            fit = rest.mean(), rest.var(), changes.var(), used.min(0), used.max(0)
            laws.append(Law(target, offered[terms], weights, *fit))
    return laws


def worth(rest: np.ndarray, target: np.ndarray) -> float:
    """The sum of squares that a term must explain, given what is unexplained without it."""
    return float(max(0.08, 20 / len(rest)) * (rest @ rest) + 1e-7 * (target @ target))


def select(inputs: np.ndarray, target: np.ndarray, first: int | None) -> list[int]:
    """Orthogonal least squares: adds the input that explains most, while that is worth a term."""
    sizes, rest = np.einsum("ij,ij->j", inputs, inputs), target
    terms: list[int] = []
    basis, unused, moments = np.zeros((0, len(rest))), sizes, rest @ inputs
    while len(terms) < MOST_TERMS:
        gains = np.square(moments) / np.where(unused > 1e-4 * sizes + 1e-30, unused, np.inf)
        if not terms and first is not None and gains[first] > 0:
            best = first
        elif gains[best := int(gains.argmax())] <= worth(rest, target):
            break
        direction = inputs[:, best] - basis @ inputs[:, best] @ basis
        direction /= np.linalg.norm(direction)
        along, explained = direction @ inputs, direction @ rest
        rest, moments = rest - explained * direction, moments - explained * along
        basis, unused = np.vstack([basis, direction]), unused - np.square(along)
        terms.append(best)
    return terms


def pruned(
    inputs: np.ndarray, target: np.ndarray, terms: list[int]
) -> tuple[list[int], np.ndarray]:
    """Without the terms that later ones made needless, and with least-squares weights."""
    if not terms:
        return [], np.zeros(0)
    used = inputs[:, terms]
    inverse = np.linalg.inv(used.T @ used)
    weights = inverse @ (target @ used)
    losses = np.square(weights) / inverse.diagonal()
    if losses.min() > worth(target - used @ weights, target):
        return terms, weights
    return pruned(inputs, target, np.delete(terms, losses.argmin()).tolist())
