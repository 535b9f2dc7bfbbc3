"""Whether actions move the state in the demonstrations as they do in a run's first real steps.

Laws of motion are fitted to the real steps, whose exploration shows what each action does. That a
law fails on the demonstrations proves little: they go faster, touch things and carry loads. So they
disagree only if one simple repair, such as shifting the actions by a row, makes the law hold again.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from statistics import mode

import numpy as np

from mrfil_ray.data.episodes import Episodes
from mrfil_ray.data.laws import FEWEST_STEPS, Law, Steps, Window, fit_laws, liveliest
from mrfil_ray.data.repairs import (
    FIXED,
    Bar,
    Repair,
    Retiming,
    conversions,
    exchanges,
    mean_square,
    retimings,
    switchings,
)
from mrfil_ray.data.wording import listed
from mrfil_ray.envs import EnvSpec

CHECK_STEPS = (250, 500, 1000)
"""The counts of real steps at which to call `disagreement`."""
MOST_ROWS, FEWEST_ROWS = 1000, 20


def few_carry(errors: np.ndarray) -> bool:
    """Whether a handful of rows make up most of an error."""
    squares = np.square(errors)
    return bool(squares.sum() ** 2 <= 5 * np.square(squares).sum())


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
        # A law of momentum alone says only that the real steps were smooth.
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

    @cached_property
    def helpful_retimings(self) -> list[Retiming]:
        """All columns share one clock, so its true repair mends far more laws than it breaks."""

        def errors(steps: Steps) -> np.ndarray:
            return 0.02 + np.array([self.share(law, steps) for law in self.laws])

        recorded = errors(self.shown)
        ratios = ((each, errors(each.steps) / recorded) for each in retimings(self.window))
        return [each for each, ratio in ratios if 4 * (ratio > 2).sum() < (ratio < 0.5).sum()]

    def repairs(self, law: Law) -> Iterator[Repair]:
        """The simplest first."""
        shown, covered = self.shown, law.covers(self.shown)
        if (action := law.driver(shown)) is not None:
            yield from switchings(law, shown, action, self.high[action])
        if law.target == len(self.columns):
            return
        # Reading between rows also smooths noise away, which explains no motion.
        yield from (
            r.repair(law) for r in self.helpful_retimings if self.share(law, r.steps) < 0.25
        )
        if action is not None:
            yield from exchanges(law, shown)
        if self.holds_at_first(law):
            return
        # A joint that is held still also fits a scale: of zero.
        moved, driven = shown.changes[covered, law.target], law.driven(shown)[covered]
        motion = min(mean_square(moved), mean_square(driven))
        for repair in conversions(law, shown):
            if mean_square(repair.residuals[covered]) < 0.1 * motion:
                yield repair

    def holds_at_first(self, law: Law) -> bool:
        """Episodes begin alike, before any load or contact. Other units would show there too."""
        first = self.shown.openings()
        holds = abs(law.residuals(first)) < 0.1 * abs(first.changes[:, law.target])
        return bool(2 * holds.sum() > len(holds))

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
        holds = abs(law.residuals(self.shown)) < 0.2 * abs(repair.residuals)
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
    drivers = {driver for law in laws if (driver := law.driver(comparison.shown)) is not None}
    action = f"action column {listed(sorted(drivers), action_names)}"
    causes = [repair.cause.format(action=action, scale=repair.scale) for repair in mendings[0]]
    moved = comparison.columns[[law.target for law in laws if law.target < len(comparison.columns)]]
    what = f"how observation column {listed(moved, observation_names)} moves"
    return (
        f"The demonstrations and the first {len(real):,} real steps disagree on "
        f"{what if len(moved) else 'what ends an episode'}. The likeliest cause is that "
        f"{', or that '.join(causes)}. Mend the recording, or give --set trust_demos=true."
    )
