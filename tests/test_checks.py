"""Demonstrations held against an environment, and what is read from their behaviour."""

from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pytest
from helpers import DOCK, ROPE, assert_same_demos, recorded
from spoiled import observing

from mrfil_ray.data import load_demos
from mrfil_ray.data.behaviour import ends_in_success
from mrfil_ray.data.episodes import Outcome
from mrfil_ray.errors import UserError
from mrfil_ray.runs.plan import prepare
from mrfil_ray.runs.summary import steps_to_expert
from mrfil_ray.tasks import table, task_demos, tasks


def bundled(task):
    return load_demos(task_demos({"task": task}))


def texts(plan):
    return " ".join(finding.text for finding in plan.findings)


@pytest.mark.parametrize("task", table("tasks"))
def test_bundled_tasks_fit_their_environments_and_references(task):
    plan, _ = prepare({"task": task})
    assert {finding.level for finding in plan.findings} <= {"note"}
    assert plan.settings.termination == "failure"
    assert plan.reference.score(plan.demos_return) == pytest.approx(1, abs=0.11)


@pytest.mark.parametrize("task", table("arms"))
def test_bundled_arm_tasks_hold_successes_and_say_what_they_need(task):
    demos = load_demos(task_demos({"task": task}))
    assert demos.outcomes.tolist() == [1] * (10 if task.startswith("fetch") else 5)
    if not find_spec("metaworld"):
        with pytest.raises(UserError, match="make arms"):
            prepare({"task": task})
    else:
        assert {finding.level for finding in prepare({"task": task})[0].findings} == {"note"}


@pytest.mark.parametrize("task", ["hopper", "walker2d", "halfcheetah"])
def test_state_noise_is_a_share_of_each_clean_spread_and_has_its_own_reference(task):
    plan, _ = prepare({"task": task, "state_noise": 0.2, "demo_episodes": 2, "keep_one_in": 3})
    assert plan.settings.expert_return == tasks()[task]["noisy_expert_return"]
    clean_plan, clean_demos = prepare({"task": task})
    with plan.recipe.make() as noisy, clean_plan.recipe.make() as clean:
        noise = np.array([noisy.reset(seed=i)[0] - clean.reset(seed=i)[0] for i in range(500)])
    np.testing.assert_allclose(noise.std(0), 0.2 * clean_demos.observations.std(0), rtol=0.15)


@pytest.mark.parametrize("spread", [[1.0], [1, -1], [1, np.nan], [[1, 1]]])
def test_a_damaged_clean_spread_is_refused(spread):
    arrays = {"observations": np.eye(2), "timeouts": [0, 1], "clean_spread": spread}
    with pytest.raises(UserError, match="clean_spread"):
        prepare({"env": ROPE, "demos": arrays})


def test_actions_outside_the_bounds_are_clipped_and_counted(rope):
    actions = rope.actions.copy()
    actions[[5, 9, 11], 0] = 7, -1, 6.5
    plan, demos = prepare({"env": ROPE, "demos": replace(rope, actions=actions)})
    assert demos.actions[[5, 9, 11], 0].tolist() == [6, 2, 6]
    assert "Clipped 3 action values" in texts(plan)


def test_actions_stored_in_unit_range_stop_the_run_until_declared(rope):
    given = {"env": ROPE, "demos": replace(rope, actions=(rope.actions - 4) / 2)}
    with pytest.raises(UserError, match="action_units=normalised"):
        prepare(given)
    demos = prepare(given | {"action_units": "normalised"})[1]
    np.testing.assert_allclose(demos.actions, rope.actions, atol=1e-6)
    with pytest.raises(UserError, match="far outside"):
        prepare({"env": ROPE, "demos": replace(rope, actions=np.degrees(rope.actions))})


def test_wrong_sizes_order_and_version():
    hopper = bundled("hopper")
    with pytest.raises(UserError, match="11 observation columns, but the environment has 17"):
        prepare({"env": "Walker2d-v5", "demos": hopper})
    swapped = {"env": "Hopper-v5", "demos": observing(hopper, lambda x: x[:, ::-1])}
    with pytest.raises(UserError, match="another order: column 0, 10"):
        prepare(swapped)
    assert "another order" in texts(prepare(swapped | {"trust_demos": True})[0])
    shifted = observing(hopper, lambda x: x + np.float32(np.arange(11) == 2))
    assert "own in column 2 " in texts(prepare({"env": "Hopper-v5", "demos": shifted})[0])


def test_observations_in_other_units_stop_the_run(dock):
    with pytest.raises(UserError, match="column 0, 1 lies far outside"):
        prepare({"env": DOCK, "demos": observing(dock, lambda x: 100 * x)})


def test_dict_observations_are_matched_by_key():
    env = "toy:AwkwardDock-v0"
    flat = recorded(env, "toy:awkward_dock", 3)

    def keyed(rows):
        return {"x": rows[:, 1], "y": rows[:, 0], "battery": rows[:, 2], "clock": rows[:, 2]}

    arrays = flat.columns() | {
        k: keyed(getattr(flat, k)) for k in ("observations", "next_observations")
    }
    plan, demos = prepare({"env": env, "demos": arrays})
    assert_same_demos(demos, flat)
    assert "does not observe: clock" in texts(plan)
    assert plan.recipe.time_limit == 1000


def test_success_is_told_from_falls(dock, rope):
    unmarked = replace(dock, terminals=dock.timeouts, timeouts=dock.terminals)
    assert ends_in_success(dock) and ends_in_success(dock.first(1)) and ends_in_success(unmarked)
    assert ends_in_success(dock.thinned(3))
    fell = bundled("hopper").first(2)
    assert fell.terminals.sum() == 2
    assert not any(map(ends_in_success, (fell, fell.first(1), fell.thinned(20), rope)))


def test_recorded_outcomes_say_what_a_termination_means(dock):
    def marked(demos, outcome):
        return replace(demos, outcomes=np.full(len(demos.ends), outcome))

    fell = bundled("hopper").first(2)
    assert ends_in_success(marked(fell, Outcome.SUCCESS))
    assert not ends_in_success(marked(dock, Outcome.FAILURE))
    assert ends_in_success(marked(dock, Outcome.UNKNOWN))
    assert not ends_in_success(marked(bundled("reacher"), Outcome.SUCCESS))


def test_a_task_on_a_changed_environment_has_no_score():
    plan, _ = prepare({"task": "reacher", "env_args": {"reward_control_weight": 0}})
    assert plan.reference.score(-3.0) is None


def test_the_evaluation_schedule():
    marks = prepare({"task": "reacher", "steps": 51_000})[0].evaluations()
    assert marks == [*range(0, 25_001, 2500), 30_000, 37_500, 45_000, 51_000]
    own = {"env": "Reacher-v5", "demos": bundled("reacher")}
    assert prepare(own)[0].evaluations() == [25_000]
    assert prepare(own | {"eval_episodes": 0})[0].evaluations() == []


def test_steps_to_expert_needs_the_later_mean_too():
    assert steps_to_expert([0, 1, 2, 3], [0.95, 0.2, 0.91, 0.9]) == 2
    assert steps_to_expert([0, 1, 2], [0.2, 0.95, 0.8]) is None
