"""Whether a run is getting worse or has stalled, by its training episodes."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from mrfil_ray.runs.evidence import SURE, chance_better, number
from mrfil_ray.runs.history import History
from mrfil_ray.runs.outcomes import Figures

CHANGE = 0.1
"""The least change that counts, as a share of the values' size."""
SHORTFALL = {"outcomes": 0.25, "return": 0.25, "distance": 0.5}
"""How far below the demonstrator a level run must be to have stalled. Training explores."""
PATIENCE = 2000
FEWEST = 3
"""Episodes on each side of a comparison that finds a run worse. Fewer differ by luck."""
WORDS = {
    "outcomes": "successes",
    "return": "mean return",
    "distance": "distance from the demonstrations",
}


class Health(NamedTuple):
    word: Literal["worsening", "stalled"]
    text: str


def recent_results(history: History, metrics: Mapping[str, float]) -> dict[str, float]:
    """The recent success rate and, among `metrics`, a standing that outcomes don't belie.

    A learner can earn the expert's reward without finishing, so `standing` is held down to the
    share of recent episodes that neither failed nor fell.
    """
    recent, told = history.recent(), history.tells_outcomes
    sound = [bool(r.success) if told else not history.fell(r, told) for r in recent]
    share = sum(sound) / len(sound) if sound else 1.0
    found = {"train_success_rate": share} if told and recent else {}
    return found | ({"standing": min(metrics["standing"], share)} if "standing" in metrics else {})


def recent_outcomes(history: History) -> str:
    """As in "recent: 20 ended, 12 succeeded, 1 fell"."""
    if not (recent := history.recent()):
        return ""
    figures = Figures.of(recent, history.tells_outcomes)
    parts = [] if figures.successes is None else [f"{figures.successes} succeeded"]
    parts.append(f"{sum(history.fell(r, history.tells_outcomes) for r in recent)} fell")
    if figures.successes is None and figures.mean_return:
        parts.append(f"return {number(figures.mean_return)}")
    return f"recent: {len(recent)} ended, {', '.join(parts)}"


def health(history: History) -> Health | None:
    now, measure, recent = history.steps, history.measure, history.recent()
    earlier = {"at first": history.opening()}
    earlier |= {f"at step {step:,}": history.recent(step) for step in (now // 4, now // 2)}
    earlier = {
        when: results
        for when, results in earlier.items()
        if len(measure.values(results)) and all(results[-1] is not r for r in recent)
    }
    if not earlier or not len(measure.values(recent)):
        return None
    finishes = (r.terminated and not history.fell(r, history.tells_outcomes) for r in recent)
    if measure.name == "distance" and all(finishes) and recent[-1].total_reward > 0:
        return None  # Each finishes with the one return that there is: only its way has changed.
    scale = measure.scale(r for results in (recent, *earlier.values()) for r in results)
    size, worst = scale.high - scale.widened().low, history.plan.reference.random_return
    if measure.name == "return" and worst is not None:
        size = max(size, scale.high - worst)
    level = measure.values(recent).mean()

    def compared(when: str) -> str:
        return (
            f"{WORDS[measure.name]} {measure.describe(recent)} of late, against "
            f"{measure.describe(earlier[when])} {when}"
        )

    best = max(earlier, key=lambda when: scale.belief(earlier[when]).mean)
    goal = measure.demonstrated
    drop = measure.values(earlier[best]).mean() - level
    sure = chance_better(scale.belief(earlier[best]).wary(), scale.belief(recent).wary()) >= SURE
    behind = goal is None or goal - level > CHANGE * size
    if sure and behind and min(len(earlier[best]), len(recent)) >= FEWEST and drop > CHANGE * size:
        return Health("worsening", f"The run has got worse: {compared(best)}.")
    halfway = list(earlier)[-1]
    level_since = level - measure.values(earlier[halfway]).mean() <= CHANGE * size
    short = goal is None or goal - level > SHORTFALL[measure.name] * size
    if now >= max(PATIENCE, history.plan.settings.steps / 5) and level_since and short:
        return Health("stalled", f"The run has stalled: {compared(halfway)}.")
    return None
