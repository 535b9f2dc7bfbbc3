"""`until_success`: whether the evidence shows a success rate yet."""

from collections.abc import Sequence
from typing import Any

from mrfil_ray.errors import RunError
from mrfil_ray.runs.choice import CLONE, Candidate
from mrfil_ray.runs.history import WINDOW, History
from mrfil_ray.runs.outcomes import EpisodeResult, most_episodes_to_show, wilson
from mrfil_ray.runs.selection import Selection
from mrfil_ray.runs.state import RunState

SLACK = 0.15
"""How far below the goal training episodes may be for a test to be tried. They explore."""
FEWEST = 3
"""Training episodes between two tests."""


def worth_a_look(history: History, state: RunState, rate: float) -> bool:
    """Before the first step, and then when training looks good and has outspent the last test."""
    if history.noticed >= FEWEST and not history.tells_outcomes:
        raise RunError(
            "until_success needs outcomes, and the environment's info has held neither is_success "
            "nor success. Report one at each episode's end, or give --set until_success=null."
        )
    if not state.env_steps:
        return True
    new = history.results[state.tested_episodes :][-WINDOW:]
    if len(new) < FEWEST or state.env_steps < state.next_test:
        return False
    return successes(new) / len(new) >= rate - SLACK


def look(selection: Selection, rate: float) -> dict[str, Any] | None:
    """The proof, if there is one. Where no test can be paid for, training episodes must do."""
    state, history, most = selection.state, selection.history, most_episodes_to_show(rate)
    rivals = selection.rivals()
    candidate = rivals[-1] if state.env_steps else rivals[0]
    if not state.env_steps and candidate.name != CLONE:
        return None
    kept = 2 * (history.plan.settings.eval_episodes or 0)  # For the choice, should no test pass.
    if selection.affordable() - kept < most / 2:
        windows = (history.results[-count:] for count in range(1, most + 1))
        proofs = (proof(candidate, results, rate, "training") for results in windows)
        return next(filter(None, proofs), None)
    before, trials = state.choice_steps, candidate.trials
    while not (found := proof(candidate, trials, rate, "test")):
        won, count = successes(trials), len(trials)
        at_best = wilson(min(won + most - count, most), most)[0]
        hopeless = (won + 2) / (count + 2) < rate or at_best < rate
        if hopeless or selection.affordable() - kept < 1:
            break
        selection.play(candidate)
    state.tested_episodes = len(history.results)
    state.next_test = state.env_steps + state.choice_steps - before
    return found


def proof(
    candidate: Candidate, results: Sequence[EpisodeResult], rate: float, kind: str
) -> dict[str, Any] | None:
    won, count = successes(results), len(results)
    if not count or (least := wilson(won, count)[0]) < rate:
        return None
    evidence = f"{str(candidate).capitalize()} succeeded in {won} of {count} {kind} episodes."
    return {"policy": candidate.name, "rate": least, "evidence": evidence}


def successes(results: Sequence[EpisodeResult]) -> int:
    return sum(bool(result.success) for result in results)
