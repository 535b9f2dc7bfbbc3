"""The faults of logging that may break a law of motion, each as the repair that undoes it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mrfil_ray.data.laws import ACTING, Kind, Law, Steps, Window

LEADS = (1, -1, 2, -2, 3, -3)
STRIDES = (1 / 2, 2, 1 / 3, 3, 1 / 4, 4, 1 / 5, 5)


@dataclass(frozen=True)
class Bar:
    """What it takes to be sure. Each figure is a ratio of mean squares."""

    unexplained: float
    """The most of the real changes that the law may leave unexplained."""
    worse: float
    """How many times larger its error must be on the demonstrations."""
    material: float
    """The least share of the demonstrated motion that this error must be."""
    left: float
    """The most of this error that the repair may leave."""


# The more freedom a repair has to fit the demonstrations, the likelier it succeeds by chance.
FIXED = Bar(unexplained=0.1, worse=5, material=0.03, left=0.1)
RATE = Bar(unexplained=0.1, worse=20, material=0.1, left=0.05)
FITTED = Bar(unexplained=0.04, worse=30, material=0.1, left=0.03)
FREE = Bar(unexplained=0.01, worse=100, material=0.1, left=0.005)


@dataclass(frozen=True)
class Repair:
    cause: str
    """The fault, as a clause that may name the `{action}` and the `{scale}`."""
    residuals: np.ndarray
    """Of the law on the repaired demonstrations."""
    bar: Bar
    scale: float | None = None


@dataclass(frozen=True)
class Retiming:
    """The demonstrations, read by another clock."""

    cause: str
    steps: Steps
    stride: float = 1

    def repair(self, law: Law) -> Repair:
        """A shorter step has smaller errors, so they are counted per row."""
        residuals = law.residuals(self.steps) / min(self.stride, 1)
        # Another rate can also stand in for an action's nonlinear effect.
        doubtful = self.stride != 1 and law.driver(self.steps) is not None
        return Repair(self.cause, residuals, RATE if doubtful else FIXED)


def mean_square(values: np.ndarray) -> float:
    """Of those that are known."""
    known = values[np.isfinite(values)]
    return float(np.square(known).mean()) if len(known) else np.nan


def retimings(window: Window) -> Iterator[Retiming]:
    for lead in LEADS if len(window.middle) else ():
        rows = "a row" if abs(lead) == 1 else f"{abs(lead)} rows"
        side = "late" if lead > 0 else "early"
        yield Retiming(f"the actions are logged {rows} {side}", window.steps(lead=lead))
    for stride in STRIDES:
        cause = f"they were logged at {stride:.2g} times the environment's control rate"
        yield Retiming(cause, window.steps(stride=stride), stride)


def switchings(law: Law, shown: Steps, action: int, high: float) -> Iterator[Repair]:
    """For an action that is only ever in the middle of its range or at the top, as 0 and 1 are."""
    middle, values = shown.middle[action], shown.actions[:, :, action]
    if not np.isin(values[0], [middle, high]).all():
        return
    for first, second in ((2 * middle - high, high), (high, 2 * middle - high)):
        actions = shown.actions.copy()
        actions[:, :, action] = np.interp(values, [middle, high], [first, second])
        cause = (
            f"{{action}} is logged as {middle:g} and {high:g}, where the environment takes "
            f"{first:g} and {second:g}"
        )
        yield Repair(cause, law.residuals(replace(shown, actions=actions)), FIXED)


def exchanges(law: Law, shown: Steps) -> Iterator[Repair]:
    """Puts each moving column in the place of the law's own, and takes the best."""
    (kinds, sources), covered = shown.legend, law.covers(shown)
    own = (sources[law.terms] == law.target) & ~np.isin(kinds[law.terms], ACTING)
    others = shown.inputs[:, law.terms[~own]] @ law.weights[~own] + law.constant
    residuals = shown.changes[:, :-1] - others[:, None]
    for kind, weight in zip(kinds[law.terms[own]], law.weights[own], strict=True):
        residuals -= weight * (shown.states if kind == Kind.STATE else shown.last_changes)
    errors = np.array([mean_square(column) for column in residuals[covered].T])
    motions = np.array([mean_square(column) for column in shown.changes[covered, :-1].T])
    if (fits := errors < 0.1 * motions).any():
        best = residuals[:, np.where(fits, errors, np.inf).argmin()]
        yield Repair("the observation or action columns are in another order", best, FREE)


def graded(actions: np.ndarray) -> bool:
    """Not just switched between two values, as a gripper is: any line fits two points."""
    low, high = np.quantile(actions, [0.02, 0.98])
    return bool((abs(2 * actions - low - high) < 0.9 * (high - low)).mean() > 0.2)


def conversions(law: Law, shown: Steps) -> Iterator[Repair]:
    """Other units and frames, with their numbers fitted by least squares. The simplest first."""
    covered, action = law.covers(shown), law.driver(shown)
    residuals, pushed = law.residuals(shown), law.part(shown, *ACTING)

    def regress(target: np.ndarray, *inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        design = np.column_stack(inputs)
        weights = np.linalg.lstsq(design[covered], target[covered])[0]
        return target - design @ weights, weights

    if action is not None:
        if not graded(shown.actions[0, covered, action]):
            return
        rest, (scale,) = regress(residuals + pushed, pushed)
        cause = "{action} has another scale or sign (it fits if multiplied by {scale:.3g})"
        yield Repair(cause, rest, FITTED, scale)
    rest, (scale,) = regress(law.driven(shown), law.driven(shown) - residuals)
    if scale > 0:
        cause = "the observations have other units or another rate (they move {scale:.3g}x as far)"
        yield Repair(cause, rest, FITTED, scale)
    if action is None:
        return
    one = np.ones(len(covered))
    yield Repair("{action} has an offset", regress(residuals, one)[0], FITTED)
    rescaled = regress(residuals, pushed, one)[0]
    yield Repair("{action} has a scale and an offset", rescaled, FITTED)
    kinds = ("change", "position") if law.target in law.terms else ("position", "change")
    cause = "{{action}} is a {}, where the environment takes a {}".format(*kinds)
    own = shown.states[:, law.target]
    relative, unmoved = regress(residuals, pushed, own)[0], regress(residuals + pushed, own)[0]
    # It is another kind of action only if the action still has an effect, unlike on a held object.
    if mean_square(relative[covered]) < 0.1 * mean_square(unmoved[covered]):
        yield Repair(cause, relative, FITTED)
    if covered.sum() > 10 * len(shown.middle):
        mixed = regress(residuals + pushed, shown.actions[0], one)[0]
        if mean_square(mixed[covered]) < 0.1 * mean_square(rescaled[covered]):
            yield Repair("the actions are in another order, or another frame", mixed, FREE)
