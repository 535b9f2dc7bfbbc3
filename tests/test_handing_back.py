"""The policy that a run hands back, and what it says of it."""

import json

import pandas as pd
import pytest
from helpers import config_for, finish, mrfil, summary, tiny, train

from mrfil_ray.errors import RunError
from mrfil_ray.runs.folder import RunFolder
from mrfil_ray.runs.journal import read_rows
from mrfil_ray.runs.plan import prepare
from mrfil_ray.runs.run import Run
from mrfil_ray.runs.state import RunState

pytestmark = pytest.mark.usefixtures("local_ray")
WALLED = "toy:WalledDock-v0"


def given(dock, tmp_path, tells="outcome", **more):
    args = {"tells": tells, "ledger": str(tmp_path / "ledger")}
    return tiny("sam-bc", env=WALLED, env_args=args, demos=dock, bc_updates=200, steps=1200) | more


def steer(algo, bias):
    """A learner that makes no update, and from now on adds `bias` to its actions."""
    learner, module = algo.learner, algo.learner.policy_module
    learner.learn = lambda steps, so_far, earned: {}
    with learner.computing("steered"):
        for policy in (module.exploration, module.policy):
            [*policy.parameters()][-1].data[..., :2] += bias
    algo.schedule.hand_over()


def until(algo, step):
    while algo.train()["env_steps"] < step:
        pass


@pytest.mark.parametrize("eval_episodes", [0, 3])
@pytest.mark.parametrize(
    ("tells", "by"), [("outcome", "outcomes"), ("reward", "return"), ("nothing", "distance")]
)
def test_a_run_that_got_worse_hands_back_the_clone(tells, by, eval_episodes, dock, tmp_path):
    out, settings = tmp_path / "run", given(dock, tmp_path, tells, eval_episodes=eval_episodes)
    algo = config_for(out, **settings).build_algo()
    algo.train()
    steer(algo, 0)
    until(algo, 600)
    steer(algo, 1)
    found = finish(algo)
    assert (found["chosen"], found["choice"]["by"], found["health"]) == ("bc", by, "worsening")
    assert found["choice"]["told_apart"]
    policy, clone, last = ((out / f"{name}.onnx").read_bytes() for name in ("policy", "bc", "last"))
    assert policy == clone != last
    assert (tmp_path / "ledger").read_text().count("s") == 1200 + found["eval_steps"]
    assert found["eval_steps"] <= algo.plan.most_evaluation_steps()
    assert bool(algo.plan.most_evaluation_steps()) == bool(eval_episodes)
    if tells != "outcome":
        assert found["success_rate"] is found["bc_success_rate"] is None
    elif eval_episodes:
        rates = [found[f"{name}success_rate"] for name in ("", "bc_", "chosen_")]
        assert rates == [0, 1, 1]
        rows = read_rows(out / "transitions", algo.plan)
        assert found["falls"] == (rows["terminal"] & (rows["outcome"] == 0)).sum() > 0
        assert pd.read_csv(out / "progress.csv")["train_success_rate"].iloc[-1] == 0


def test_the_best_policy_may_be_an_earlier_one_and_is_measured_afresh(dock, tmp_path, capfd):
    out = tmp_path / "run"
    algo = config_for(out, **given(dock, tmp_path, steps=2000)).build_algo()
    steer(algo, 0)
    algo.run_phase = lambda name, fit=algo.run_phase: fit(name) | (steer(algo, 1) or {})
    until(algo, 600)
    steer(algo, -1)
    until(algo, 1400)
    steer(algo, 1)
    found = finish(algo)
    assert 600 < found["chosen"] <= 1400
    assert [found[f"{name}success_rate"] for name in ("", "bc_", "chosen_")] == [0, 0, 1]
    measured = json.loads(mrfil(capfd, "evaluate", out, "--json", "--episodes", 3)[1])
    assert measured["success_rate"] == 1
    assert measured["success_interval"] == found["chosen_success_interval"]


def test_a_clone_that_is_good_enough_costs_no_learning_step(dock, tmp_path):
    out = tmp_path / "run"
    found = train(out, **given(dock, tmp_path, until_success=0.8, eval_every=500))
    assert (found["status"], found["env_steps"], found["chosen"]) == ("finished", 0, "bc")
    assert found["goal_reached"] and "16 of 16 test episodes" in found["choice"]["evidence"][0]
    events = (tmp_path / "ledger").read_text()
    assert events.count("s") == found["eval_steps"]
    assert train(out, algo="sam-bc", resume=True)["eval_steps"] == found["eval_steps"]
    later = train(out, algo="sam-bc", resume=True, until_success=None, steps=50)
    assert (later["env_steps"], later["goal_reached"]) == (50, False)


@pytest.mark.parametrize(("eval_episodes", "kind"), [(3, "test"), (0, "training")])
def test_a_run_stops_once_the_rate_is_shown(eval_episodes, kind, dock, tmp_path):
    settings = given(dock, tmp_path, steps=5000, until_success=0.8, eval_episodes=eval_episodes)
    algo = config_for(tmp_path / "run", **settings).build_algo()
    algo.run_phase = lambda name, fit=algo.run_phase: fit(name) | (steer(algo, 1) or {})
    until(algo, 600)
    steer(algo, -1)
    found = finish(algo)
    assert 600 < found["env_steps"] == found["chosen"] < 1500
    assert f"16 of 16 {kind} episodes" in found["choice"]["evidence"][0]
    assert (tmp_path / "ledger").read_text().count("s") == found["env_steps"] + found["eval_steps"]
    assert "oo" not in (tmp_path / "ledger").read_text().replace("s", "")
    assert RunFolder(tmp_path / "run").plan().most_evaluation_steps() >= found["eval_steps"]


def test_steps_set_aside_for_tests_are_not_spent_on_choosing(dock, tmp_path):
    settings = given(dock, tmp_path, steps=100, until_success=0.9)
    plan, demos = prepare(settings)
    (folder := RunFolder(tmp_path / "run")).create(plan, demos)
    run = Run(folder, plan, RunState(), lambda: None)
    budgets = [run.selection(b"", tests=tests).budget for tests in (False, True)]
    assert budgets == [6 * 60, (6 + 70) * 60]


def test_a_goal_with_no_outcomes_to_judge_by_stops_the_run_early(dock, tmp_path):
    with pytest.raises(RunError, match="until_success needs outcomes"):
        train(tmp_path / "run", **given(dock, tmp_path, "reward", until_success=0.8))
    assert summary(tmp_path / "run")["env_steps"] <= 100
