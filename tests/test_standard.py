"""The pull to the clone comes back where training episodes do worse than its own."""

from dataclasses import replace

import numpy as np
import pytest

from mrfil_ray.agents.sac.standard import Standard
from mrfil_ray.data.episodes import Episodes, Source


def ended(outcomes, told=True):
    """Episodes of one step. A success terminates, and a failure runs out of time."""
    won, rows = np.array(outcomes, bool), np.zeros((len(outcomes), 1))
    outcome = won.astype(int) if told else np.full(len(won), -1)
    return Episodes(rows, rows, rows, won, ~won, np.arange(len(won)), 0 * won, 0 * won, outcome)


def pull(outcomes, told=True, ends_in_success=True, at_once=100):
    standard, steps = Standard(ends_in_success), ended(outcomes, told)
    for start in range(0, len(steps), at_once):
        standard.add(steps.take(slice(start, start + at_once)))
    return standard.pull()


@pytest.mark.parametrize(
    ("opening", "newest", "factor"),
    [(20, 20, 1), (12, 12, 1), (12, 18, 1), (20, 19, 11.7), (20, 17, 200)],
)
def test_the_pull_rises_with_the_evidence_of_a_loss(opening, newest, factor):
    outcomes = [i < wins for wins in (opening, newest) for i in range(20)]
    assert pull(outcomes) == pytest.approx(factor, rel=0.1)
    assert pull(outcomes) == pull(outcomes, at_once=7) == pull(outcomes, told=False)


def test_only_the_newest_episodes_are_held_against_the_opening():
    opening, newest = [1] * 20, [1] * 19 + [0]
    assert pull(opening + [1] * 40 + newest) == pytest.approx(11.7, rel=0.1)
    assert pull(opening + newest + [1] * 20) == 1


def test_a_task_with_no_outcomes_is_left_alone():
    assert pull([1] * 20 + [0] * 20, told=False, ends_in_success=False) == 1


def test_an_operators_successes_are_not_the_clones():
    standard, steps = Standard(True), ended([1] * 20 + [1, 0] * 10)
    source = np.repeat([Source.INTERVENTION, Source.LEARNER], 20)
    standard.add(replace(steps, source=source))
    assert standard.pull() == 1


def test_a_lucky_opening_does_not_hold_the_policy_for_good():
    lucky, usual = [1] * 20, np.random.default_rng(0).random((20, 80)) < 0.4
    assert np.median([pull([*lucky, *each[:9]]) for each in usual]) == 200
    assert np.median([pull([*lucky, *each]) for each in usual]) < 50
