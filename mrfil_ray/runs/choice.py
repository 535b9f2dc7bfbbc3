"""Which policy to deploy: the clone, unless another is shown to beat it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from mrfil_ray.runs.evidence import NORMAL, SURE, Belief, Measure, chance_better
from mrfil_ray.runs.outcomes import EpisodeResult
from mrfil_ray.runs.plan import MOST_CHOICE_EPISODES

CLONE = "bc"
SHOWN = 0.8
"""The chance of being better at which a policy takes another's place."""
NOMINATED = 0.9
"""The same for an earlier policy to be looked at. The best of many looks good by luck."""
TRAINING_WORTH = 10
"""The most of its own episodes that a policy's training episodes count for: those explored."""
LEAST_CHANGE, LEAST_LOSS = 0.02, 0.003
"""No episode is run once the choice is less likely to change, or expected to lose less."""
WORDS = {
    "outcomes": "Successes",
    "return": "Mean return",
    "distance": "Distance from the demonstrations",
}


@dataclass(frozen=True)
class Candidate:
    name: int | str
    """`CLONE`, or the step at which the policy was taken."""
    training: Sequence[EpisodeResult]
    """The training episodes from about then."""
    trials: list[EpisodeResult]
    """Its own deterministic episodes, run in order to choose."""

    def __str__(self) -> str:
        return "the clone" if self.name == CLONE else f"the policy of step {self.name:,}"


class Trials(Protocol):
    """Episodes that cost steps."""

    def affordable(self) -> float:
        """About how many more the budget allows. Under 1 only if not even one surely fits."""

    def play(self, candidate: Candidate) -> None:
        """Add one to its trials."""


def beliefs(measure: Measure, candidates: Sequence[Candidate]) -> list[Belief]:
    scale = measure.scale(r for each in candidates for r in (*each.training, *each.trials))
    if not all(each.training or each.trials for each in candidates):
        scale = scale.widened()  # The others' episodes don't show how bad an unseen policy may be.
    return [scale.belief(each.trials, each.training, TRAINING_WORTH) for each in candidates]


def nominee(
    measure: Measure, earlier: Sequence[Candidate], rivals: Sequence[Candidate]
) -> list[Candidate]:
    """The best of the `earlier` policies, if it stands clearly above all its `rivals`."""
    if not earlier:
        return []
    found = beliefs(measure, [*earlier, *rivals])
    best = max(range(len(earlier)), key=lambda i: found[i].mean)
    clear = all(chance_better(found[best], rival) >= NOMINATED for rival in found[len(earlier) :])
    return [earlier[best]] if clear else []


def undecided(challenger: Belief, holder: Belief, episodes: float) -> bool:
    """Whether `episodes` more of each could change the choice, and by enough to matter."""
    challenger, holder = challenger.wary(), holder.wary()
    lead = challenger.mean - holder.mean
    now, later = (math.sqrt(challenger.variance(n) + holder.variance(n)) for n in (0, episodes))
    needed = NORMAL.inv_cdf(SHOWN)
    side = 1 if lead >= needed * now else -1
    change = NORMAL.cdf(side * (needed * later - lead) / math.sqrt(now**2 - later**2))
    loss = now * NORMAL.pdf(lead / now) - side * lead * NORMAL.cdf(-side * lead / now)
    return change > LEAST_CHANGE and loss > LEAST_LOSS


def try_out(
    measure: Callable[[], Measure], pair: list[Candidate], trials: Trials, kept: float
) -> None:
    """Run episodes of the two, from the same starts, leaving `kept` of the budget's."""
    while True:
        behind = min(pair, key=lambda candidate: len(candidate.trials))
        left = min(trials.affordable() - kept, 2 * (MOST_CHOICE_EPISODES - len(behind.trials)))
        challenger, holder = beliefs(measure(), pair)
        if left < 1 or not undecided(challenger, holder, left / 2):
            return
        trials.play(behind)


def choose(
    measure: Callable[[], Measure], candidates: Sequence[Candidate], trials: Trials | None = None
) -> dict[str, Any]:
    """The first candidate holds, and each of the others in turn may take the holder's place.

    `measure` is asked anew, since a first success or a first other return changes it.
    """
    holder, *challengers = candidates
    verdicts, apart = [], True
    for done, challenger in enumerate(challengers):
        pair = [challenger, holder]
        if trials:
            later = 1 - 1 / (len(challengers) - done)
            try_out(measure, pair, trials, kept=later * trials.affordable())
        chance = chance_better(*beliefs(measure(), pair))
        holder, other = pair if chance >= SHOWN else pair[::-1]
        chance = chance if holder is challenger else 1 - chance
        apart = chance >= SHOWN and (apart or holder is challenger)
        verdicts.append(verdict(measure(), holder, other, chance))
    return {
        "chosen": holder.name,
        "by": measure().name if challengers else None,
        "told_apart": apart if challengers else None,
        "evidence": verdicts,
    }


def verdict(measure: Measure, kept: Candidate, other: Candidate, chance: float) -> str:
    if chance >= SHOWN:
        better = "better" if chance >= SURE else "probably better"
        claim = f"{kept} is {better} than {other} (a chance of {min(chance, 0.99):.0%})"
    else:
        claim = f"{kept} and {other} cannot be told apart"
    facts = [
        f"{WORDS[measure.name]} {where}: {' against '.join(map(measure.describe, (ours, theirs)))}."
        for where, ours, theirs in (
            ("in training", kept.training, other.training),
            ("in episodes run to choose", kept.trials, other.trials),
        )
        if ours or theirs
    ]
    return " ".join([f"{claim.capitalize()}.", *(facts or ["No episode has ended."])])
