"""Whether actions move the state in the demonstrations as they do in a run's first real steps.

Laws of motion are fitted to the real steps, whose exploration shows what each action does. That a
law fails on the demonstrations proves little: they go faster, touch things and carry loads. So they
disagree only if one simple repair, such as shifting the actions by a row, makes the law hold again.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import mode

import numpy as np

from mrfil_ray.data.episodes import Episodes
from mrfil_ray.data.laws import FEWEST_STEPS, Kind, Law, Steps, Window, fit_laws, liveliest
from mrfil_ray.data.wording import listed
from mrfil_ray.envs import EnvSpec

CHECK_STEPS = (250, 500, 1000)
"""The counts of real steps at which to call `disagreement`."""
MOST_ROWS, FEWEST_ROWS = 1000, 20
LEADS = (1, -1, 2, -2, 3, -3)
STRIDES = (1 / 2, 2, 1 / 3, 3, 1 / 4, 4, 1 / 5, 5)
ACTING = (Kind.ACTION, Kind.SWITCH)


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


# A repair with numbers fitted to the demonstrations can succeed by chance, so it must do better.
FIXED = Bar(unexplained=0.1, worse=5, material=0.03, left=0.1)
FITTED = Bar(unexplained=0.04, worse=30, material=0.1, left=0.03)
FREE = Bar(unexplained=0.01, worse=100, material=0.1, left=0.005)


@dataclass(frozen=True)
class Repair:
    cause: str
    """The fault that it mends, as a clause that may name the `{action}` and the `{scale}`."""
    residuals: np.ndarray
    bar: Bar
    scale: float | None = None


def mean_square(values: np.ndarray) -> float:
    known = values[np.isfinite(values)]
    return float(np.square(known).mean()) if len(known) else np.nan


def few_carry(errors: np.ndarray) -> bool:
    """Whether a handful of rows make up most of an error."""
    squares = np.square(errors)
    return bool(squares.sum() ** 2 <= 5 * np.square(squares).sum())


def graded(actions: np.ndarray) -> bool:
    """Not just switched between two values, as a gripper is: any line fits two points."""
    low, high = np.quantile(actions, [0.02, 0.98])
    return bool((np.abs(2 * actions - low - high) < 0.9 * (high - low)).mean() > 0.2)


class Comparison:
    """A sample of the demonstrations, against the laws of the real steps."""

    def __init__(self, demos: Episodes, real: Episodes, env_spec: EnvSpec) -> None:
        rows = np.random.default_rng(0).choice(len(demos), min(len(demos), MOST_ROWS), False)
        acted = slice(demos.actions.shape[1])
        self.high, self.columns = env_spec.high[acted], liveliest(real)
        middle = (env_spec.low[acted] + self.high) / 2
        self.window = Window(demos, np.sort(rows), self.columns, middle)
        self.shown = self.window.steps()
        self.real = Window(real, np.arange(len(real)), self.columns, middle).steps()
        known = [np.isfinite(steps.inputs).mean(0) > 0.5 for steps in (self.shown, self.real)]
        laws = fit_laws(self.real, known[0] & known[1])
        enough = max(FEWEST_ROWS, len(rows) / 20)
        self.laws = [
            law
            for law in laws
            if law.error <= FIXED.unexplained * law.variance
            and law.error <= 0.25 * mean_square(law.driven(self.real))
            and law.covers(self.shown).sum() >= enough
        ]

    def overlap(self) -> bool:
        """If some column tells the two apart, the laws may simply depend on that column."""
        shown, real = self.shown.states, self.real.states
        return not ((shown.min(0) > real.max(0)) | (shown.max(0) < real.min(0))).any()

    def share(self, law: Law, steps: Steps) -> float:
        """A law's error, as a share of the driven motion: demonstrated or predicted, the larger."""
        residuals = law.residuals(steps)
        rows = law.covers(self.shown) & np.isfinite(residuals)
        driven, residuals = law.driven(steps)[rows], residuals[rows]
        motion = max(mean_square(driven), mean_square(driven - residuals))
        return mean_square(residuals) / (motion + 1e-3 * law.variance)

    def retimings(self) -> Iterator[tuple[str, float, Steps]]:
        for lead in LEADS if len(self.high) else ():
            rows = "a row" if abs(lead) == 1 else f"{abs(lead)} rows"
            side = "late" if lead > 0 else "early"
            yield f"the actions are logged {rows} {side}", 1, self.window.steps(lead=lead)
        for stride in STRIDES:
            cause = f"they were logged at {stride:.2g} times the environment's control rate"
            yield cause, stride, self.window.steps(stride=stride)

    @cached_property
    def harmless_retimings(self) -> list[tuple[str, float, Steps]]:
        """All columns share one clock, so its true repair mends far more laws than it breaks."""

        def errors(steps: Steps) -> np.ndarray:
            return 0.02 + np.array([self.share(law, steps) for law in self.laws])

        recorded = errors(self.shown)
        ratios = ((retiming, errors(retiming[2]) / recorded) for retiming in self.retimings())
        return [retiming for retiming, r in ratios if 4 * (r > 2).sum() < (r < 0.5).sum()]

    def driver(self, law: Law) -> int | None:
        """The action that weighs most in a law, if any does."""
        kinds, sources = self.shown.legend
        strength = np.abs(law.weights) * (law.high - law.low) * np.isin(kinds[law.terms], ACTING)
        return int(sources[law.terms[strength.argmax()]]) if strength.any() else None

    def repairs(self, law: Law) -> Iterator[Repair]:
        """The simplest first."""
        if (action := self.driver(law)) is not None:
            yield from self.switch_repairs(law, action)
        if law.target == len(self.columns):
            return
        for cause, stride, steps in self.harmless_retimings:
            # Reading between rows also smooths noise away, which explains no motion.
            if self.share(law, steps) < 0.25:
                yield Repair(cause, law.residuals(steps) / min(stride, 1), FIXED)
        covered = law.covers(self.shown)
        if action is not None:
            yield self.exchange(law, covered)
        # A joint that rests on its stop also fits a scale: of zero.
        moved, driven = self.shown.changes[covered, law.target], law.driven(self.shown)[covered]
        motion = min(mean_square(moved), mean_square(driven))
        for repair in self.fitted_repairs(law, action, covered):
            if mean_square(repair.residuals[covered]) < 0.1 * motion:
                yield repair

    def exchange(self, law: Law, covered: np.ndarray) -> Repair:
        """Puts each other moving column in the place of the law's own, and takes the best."""
        shown, (kinds, sources) = self.shown, self.shown.legend
        own = (sources[law.terms] == law.target) & (kinds[law.terms] < Kind.ACTION)
        rest = shown.inputs[:, law.terms[~own]] @ law.weights[~own] + law.constant
        residuals = shown.changes[:, :-1] - rest[:, None]
        for kind, weight in zip(kinds[law.terms[own]], law.weights[own], strict=True):
            residuals -= weight * (shown.states if kind == Kind.STATE else shown.last_changes)
        errors = np.array([mean_square(column) for column in residuals[covered].T])
        motions = np.array([mean_square(column) for column in shown.changes[covered, :-1].T])
        best = np.where(errors < 0.1 * motions, errors, np.inf).argmin()
        found = residuals[:, best] if errors[best] < 0.1 * motions[best] else rest * np.nan
        return Repair("the observation columns are in another order", found, FREE)

    def switch_repairs(self, law: Law, action: int) -> Iterator[Repair]:
        middle, high = self.shown.middle[action], self.high[action]
        values = self.shown.actions[:, :, action]
        if not np.isin(values[0], [middle, high]).all():
            return
        for first, second in ((2 * middle - high, high), (high, 2 * middle - high)):
            actions = self.shown.actions.copy()
            actions[:, :, action] = np.interp(values, [middle, high], [first, second])
            cause = (
                f"{{action}} is logged as {middle:g} and {high:g}, where the environment takes "
                f"{first:g} and {second:g}"
            )
            yield Repair(cause, law.residuals(replace(self.shown, actions=actions)), FIXED)

    def fitted_repairs(self, law: Law, action: int | None, covered: np.ndarray) -> Iterator[Repair]:
        shown = self.shown
        residuals, pushed, one = (
            law.residuals(shown),
            law.part(shown, *ACTING),
            np.ones(len(covered)),
        )

        def regress(target: np.ndarray, *inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            """Least-squares weights, and what they leave."""
            design = np.column_stack(inputs)
            weights = np.linalg.lstsq(design[covered], target[covered])[0]
            return weights, target - design @ weights

        if action is not None:
            if not graded(shown.actions[0, covered, action]):
                return
            (scale,), rest = regress(residuals + pushed, pushed)
            cause = "{action} has another scale or sign (it fits if multiplied by {scale:.3g})"
            yield Repair(cause, rest, FITTED, scale)
        driven = pushed + law.part(shown, Kind.STATE) + law.constant
        (scale,), rest = regress(residuals + driven, driven)
        cause = "the observations have other units or another rate (they move {scale:.3g}x as far)"
        yield Repair(cause, rest, FITTED, scale)
        if action is None:
            return
        yield Repair("{action} has an offset", regress(residuals, one)[1], FITTED)
        yield Repair(
            "{action} has a scale and an offset", regress(residuals, pushed, one)[1], FITTED
        )
        kinds = ("change", "position") if law.target in law.terms else ("position", "change")
        cause = "{{action}} is a {}, where the environment takes a {}".format(*kinds)
        yield Repair(cause, regress(residuals, pushed, shown.states[:, law.target])[1], FITTED)
        if covered.sum() > 10 * len(self.high):
            cause = "the actions are in another order, or another frame"
            yield Repair(cause, regress(residuals + pushed, shown.actions[0], one)[1], FREE)

    def broken(self, law: Law, bar: Bar) -> bool:
        residuals = law.residuals(self.shown)
        return (
            law.error <= bar.unexplained * law.variance
            and mean_square(residuals[law.covers(self.shown)]) > bar.worse * law.error
            and self.share(law, self.shown) > bar.material
        )

    def left_by(self, repair: Repair, law: Law) -> float:
        """The share of the law's error that a repair leaves, or infinity if it is in any doubt."""
        rows = law.covers(self.shown) & np.isfinite(repair.residuals)
        if rows.sum() < FEWEST_ROWS or not self.broken(law, repair.bar):
            return np.inf
        before, after = law.residuals(self.shown)[rows], repair.residuals[rows]
        left = mean_square(after) / (mean_square(before) + 1e-30)
        if left > repair.bar.left or few_carry(before):
            return np.inf
        # A fault of the log is in every row. A load or a contact spares some, where the law holds.
        holds = np.abs(law.residuals(self.shown)) < 0.2 * np.abs(repair.residuals)
        holds &= np.square(repair.residuals) > 0.2 * mean_square(before)
        return np.inf if holds.sum() > max(1, 0.01 * len(holds)) else left

    def mending(self, law: Law) -> list[Repair]:
        """The simplest repair that does about as well as the best, and any scale that does too."""
        if not self.broken(law, FIXED):
            return []
        tried = [(self.left_by(repair, law), repair) for repair in self.repairs(law)]
        least = min((left for left, _ in tried), default=np.inf)
        good = [repair for left, repair in tried if left < 5 * least + 1e-3]
        return good[:1] + [repair for repair in good[1:] if repair.scale is not None]


def disagreement(
    demos: Episodes,
    real: Episodes,
    env_spec: EnvSpec,
    observation_names: Sequence[str] = (),
    action_names: Sequence[str] = (),
) -> str | None:
    """What is wrong with the demonstrations, if the real steps leave no doubt that something is.

    It reads a bounded sample of each store, in time linear in the number of columns.
    """
    if len(real) < FEWEST_STEPS or len(demos) < FEWEST_ROWS:
        return None
    comparison = Comparison(demos, real.take(slice(MOST_ROWS)), env_spec)
    if not comparison.overlap():
        return None
    found = [(law, repairs) for law in comparison.laws if (repairs := comparison.mending(law))]
    if not found:
        return None
    likeliest = mode(repairs[0].cause for _, repairs in found)
    laws, mendings = zip(*(pair for pair in found if pair[1][0].cause == likeliest), strict=True)
    drivers = {comparison.driver(law) for law in laws} - {None}
    action = f"action column {listed(sorted(drivers), action_names)}"
    causes = [repair.cause.format(action=action, scale=repair.scale) for repair in mendings[0]]
    moved = comparison.columns[[law.target for law in laws if law.target < len(comparison.columns)]]
    what = f"how observation column {listed(moved, observation_names)} moves"
    return (
        f"The demonstrations and the first {len(real):,} real steps disagree on "
        f"{what if len(moved) else 'what ends an episode'}. The likeliest cause is that "
        f"{', or that '.join(causes)}. Mend the recording, or give --set trust_demos=true."
    )
