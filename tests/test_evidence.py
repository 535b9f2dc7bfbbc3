"""Outcomes, and what is concluded from them: the choice of policy, health, and falls."""

import numpy as np
import pytest
from helpers import DOCK, ROPE

from mrfil_ray.data.episodes import Outcome, Source
from mrfil_ray.envs.flat import outcome
from mrfil_ray.runs.choice import Candidate, choose, nominee
from mrfil_ray.runs.evidence import Measure
from mrfil_ray.runs.health import health, recent_outcomes, recent_results
from mrfil_ray.runs.history import History
from mrfil_ray.runs.journal import NOT_KEPT, End, noted_type, row_type
from mrfil_ray.runs.outcomes import EpisodeResult, wilson
from mrfil_ray.runs.plan import prepare

OUTCOMES = Measure("outcomes", 1.0)


def test_wilsons_interval_has_its_published_values():
    assert wilson(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert wilson(0, 20) == pytest.approx((0, 0.1611), abs=1e-4)


@pytest.mark.parametrize(
    ("infos", "terminated", "wanted"),
    [
        ([{}, {}], True, None),
        ([{}, {"is_success": np.float32(1)}], True, True),
        ([{"is_success": True}, {"is_success": False}], False, False),
        ([{"success": 1.0}, {"success": 0.0}], False, True),
        ([{"success": 1.0}, {"success": 0.0}], True, False),
        ([{"is_success": False}, {}], True, False),
        ([{"is_success": None}, {"success": np.array([True])}], False, True),
    ],
)
def test_an_episodes_outcome(infos, terminated, wanted):
    assert outcome(outcome(None, infos[0], False), infos[1], terminated) is wanted


def results(successes, episodes):
    return [EpisodeResult(10, 0, False, i < successes) for i in range(episodes)]


class Coins:
    """Policies that succeed at known rates."""

    def __init__(self, rates, budget, seed=0):
        self.rates, self.left, self.rng = rates, budget, np.random.default_rng(seed)

    def affordable(self):
        return self.left

    def play(self, candidate):
        self.left -= 1
        candidate.trials.extend(results(self.rng.random() < self.rates[candidate.name], 1))


@pytest.mark.parametrize(("clone", "last"), [(0.55, 0.3), (1.0, 0.7), (0.3, 0.75), (0.6, 0.95)])
def test_the_better_policy_is_chosen_nearly_always(clone, last):
    chosen = []
    for seed in range(100):
        coins = Coins({"bc": clone, 900: last}, 60, seed)
        pair = [Candidate(name, [], []) for name in ("bc", 900)]
        chosen.append(choose(lambda: OUTCOMES, pair, coins)["chosen"])
        assert coins.left >= 0
    assert chosen.count("bc" if clone > last else 900) >= 94


def test_no_episode_is_run_where_it_cannot_change_the_choice():
    def spent(clone, last, budget):
        coins = Coins({"bc": 0.5, 900: 0.5}, budget)
        pair = [Candidate("bc", clone, []), Candidate(900, last, [])]
        choose(lambda: OUTCOMES, pair, coins)
        return budget - coins.left

    assert spent(results(20, 20), results(2, 20), 100) == 0
    assert spent(results(14, 20), results(8, 20), 2) == 0
    assert spent(results(14, 20), results(8, 20), 100) > 2


def test_the_clone_stays_where_two_cannot_be_told_apart():
    pair = [Candidate("bc", [], results(1, 3)), Candidate(900, [], results(2, 3))]
    choice = choose(lambda: OUTCOMES, pair)
    assert (choice["chosen"], choice["told_apart"]) == ("bc", False)
    assert (
        "cannot be told apart. Successes in episodes run to choose: 1 of 3 against 2 of 3"
        in choice["evidence"][0]
    )


def test_an_earlier_policy_is_chosen_only_if_it_stands_clearly_above():
    rivals = [Candidate("bc", results(6, 20), []), Candidate(900, results(8, 20), [])]
    lucky, good = Candidate(300, results(11, 20), []), Candidate(600, results(19, 20), [])
    assert nominee(OUTCOMES, [lucky], rivals) == []
    candidates = [*rivals, *nominee(OUTCOMES, [lucky, good], rivals)]
    assert choose(lambda: OUTCOMES, candidates)["chosen"] == 600


def test_a_policy_at_the_demonstrators_level_beats_a_clone_that_was_never_seen():
    def chosen(mean):
        seen = [EpisodeResult(1000, mean + i, False, None) for i in range(-10, 10)]
        pair = [Candidate("bc", [], []), Candidate(900, seen, [])]
        return choose(lambda: Measure("return", 3300), pair)["chosen"]

    assert (chosen(3290), chosen(1500)) == (900, "bc")


def history_of(demos, episodes, env=DOCK, end=End.WHOLE, **settings):
    """From (steps, terminated, outcome, reward per step) of each episode."""
    plan, demos = prepare({"env": env, "demos": demos, "steps": 3000, **settings})
    history = History(plan, demos.episodes)
    for steps, terminated, told, reward in episodes:
        rows = np.zeros(steps, noted_type(row_type(plan)))
        rows["step"], rows["source"], rows["reward"] = np.arange(steps), Source.LEARNER, reward
        rows["next_observation"] = np.resize(demos.next_observations, (steps, plan.env_spec.states))
        rows[["terminal", "timeout", "outcome", "end"]][-1] = terminated, not terminated, told, end
        for part in np.array_split(rows, 2):
            history.add(part)
    return history


@pytest.mark.parametrize(
    ("end", "returns"), [(End.NONE, []), (End.WHOLE, [22]), (End.GIVEN_UP, [22 + 26])]
)
def test_only_an_episode_that_was_given_up_is_taken_to_go_on(dock, end, returns):
    given = {"give_up_steps": 2, "max_episode_steps": 30}
    history = history_of(dock, [(4, False, -1, [10, 10, 1, 1])], end=end, **given)
    assert [result.total_reward for result in history.results] == returns


WIN, CRASH, LATE = (30, True, 1, 0), (30, True, 0, 0), (30, False, 0, 0)
SILENT_END = (30, True, Outcome.UNKNOWN, 0)


def test_a_termination_without_success_is_a_fall(dock):
    assert history_of(dock, [WIN, CRASH, LATE, CRASH]).falls == 2
    assert history_of(dock, [SILENT_END] * 2).falls == 0  # The demonstrations end so too.
    assert history_of(dock, [SILENT_END, SILENT_END, WIN]).falls == 2


@pytest.mark.parametrize(
    ("episodes", "word"),
    [
        ([WIN] * 40 + [WIN, LATE, LATE] * 15, "worsening"),
        ([WIN, LATE, LATE] * 30, "stalled"),
        ([WIN, LATE, LATE] * 10, None),
        ([LATE] * 60 + [WIN, LATE] * 15, None),
        ([(600, True, 1, 0), (200, False, 0, 0), (200, False, 0, 0)], None),
        ([WIN] * 89 + [LATE], None),
    ],
)
def test_health(episodes, word, dock):
    found = health(history_of(dock, episodes))
    assert (found and found.word) == word


@pytest.mark.parametrize(("reward", "word"), [(0, "worsening"), (1, None)])
def test_another_way_to_the_same_paid_finish_is_no_worsening(dock, reward, word):
    history = history_of(dock, [(30, True, -1, np.eye(30)[-1] * reward)] * 90)
    history.results[45:] = [r._replace(distance=r.distance + 9) for r in history.results[45:]]
    found = health(history)
    assert (found and found.word) == word


def test_a_change_that_is_small_beside_the_reference_returns_is_no_worsening(dock):
    episodes = [(30, False, -1, -0.10)] * 60 + [(30, False, -1, -0.15)] * 30
    for worst, word in ((-5, "worsening"), (-40, None)):
        found = health(history_of(dock, episodes, expert_return=-3, random_return=worst))
        assert (found and found.word) == word


def test_standing_is_no_better_than_the_recent_outcomes(dock):
    history = history_of(dock, [WIN] * 40 + [WIN, CRASH, LATE, LATE] * 5)
    assert recent_results(history, {"standing": 0.9}) == {
        "train_success_rate": 0.25,
        "standing": 0.25,
    }
    assert recent_outcomes(history) == "recent: 20 ended, 5 succeeded, 5 fell"


def test_episodes_whose_outcome_was_not_kept_show_returns_and_no_failure(dock):
    old = [(30, True, NOT_KEPT, 1), (30, False, NOT_KEPT, 0)]
    history = history_of(dock, old)
    assert (history.measure.name, len(history.opening())) == ("return", 2)
    history = history_of(dock, [*old, WIN])
    assert (history.falls, [result.success for result in history.opening()]) == (0, [True])


def test_each_measure_stands_in_for_the_one_before(rope):
    def measure(*episodes):
        return history_of(rope, episodes, ROPE).measure.name

    assert measure(LATE, (30, False, 1, 1)) == "outcomes"
    assert measure(LATE, (30, False, 0, 1)) == "return"
    assert measure(LATE, CRASH) == "distance"


def test_falling_early_is_far_from_the_demonstrations(rope):
    lasting = [(100, False, -1, 0), (60, True, -1, 0), (10, True, -1, 0)]
    whole, late, early = (r.distance for r in history_of(rope, lasting, ROPE).results)
    assert 2 * whole < late < early
