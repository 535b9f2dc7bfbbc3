"""Each method really learns a small task."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import CHASE, DOCK, ROPE, mean_return, recorded, train

from mrfil_ray.data.record import episodes, gather
from mrfil_ray.envs import EnvRecipe
from mrfil_ray.policies.load import load_policy
from mrfil_ray.runs.folder import RunFolder
from mrfil_ray.runs.journal import read_rows

pytestmark = pytest.mark.usefixtures("local_ray")
SMALL = {
    "hidden": [64, 64],
    "ensemble_hidden": [64, 64],
    "model_hidden": [64, 64],
    "bc_updates": 500,
    "ensemble_updates": 500,
    "model_updates": 300,
    "mbsr_updates": 200,
    "model_horizon": 5,
    "policy_averaging": 0.02,
    "eval_episodes": 20,
}


def test_mrfil_learns_where_bc_fails(rope, tmp_path, real_actor):
    summary = train(tmp_path, env=ROPE, demos=rope, steps=1500, **SMALL)
    assert summary["bc_return"] < 50
    assert summary["final_return"] > 90


def test_mrfil_finishes_a_task_that_ends_on_success(dock, tmp_path):
    """With no pull towards the demonstrated actions, only the reward can finish it."""
    given = {**SMALL, "env": DOCK, "demos": dock, "steps": 1200, "policy_averaging": 0.05}
    # A wide threshold, and members that agree between the demonstrations, make loitering pay well.
    given |= {
        "tau": 0,
        "tracking": 0,
        "directed": False,
        "action_range": [],
        "threshold": 0.01,
        "ensemble_discord": 0,
    }
    summary = train(tmp_path / "auto", **given)
    assert (summary["final_return"], summary["falls"]) == (1, 0)
    # Only the critics know what an ending costs, so they get more say.
    given |= {"termination": "failure", "final_value_weight": 2, "steps": 700}
    assert train(tmp_path / "hovers", **given)["falls"] < 28  # Going straight in would make 37.


def test_an_awkward_environment_is_learned_between_episodes(tmp_path):
    env = "toy:AwkwardDock-v0"
    demos = recorded(env, "toy:awkward_dock", 8)
    train(tmp_path, env=env, demos=demos, steps=600, learn_between_episodes=True, **SMALL)
    folder = RunFolder(tmp_path)
    rows = read_rows(folder.transitions, folder.plan())
    assert len(rows) == 600
    assert rows["terminal"].sum() >= 15 and not rows["timeout"].any()
    for line in (tmp_path / "progress.csv").read_text().splitlines()[1:]:
        steps = int(line.split(",")[2])
        assert steps in (0, 600) or rows["terminal"][steps - 1]


def test_pauses_and_jitter_do_not_teach_standing_still(tmp_path):
    rng = np.random.default_rng(0)
    with EnvRecipe(DOCK, time_limit=300).make() as env:
        expert = load_policy("toy:dock", env)

        def person(seen, t):
            return expert(seen, t) * (t >= 150) + rng.normal(0, 0.01, 2)

        demos = gather(episodes(env, person, 10, seed=0))
    given = {"algo": "bc", "env": DOCK, "demos": demos, "eval_episodes": 20}
    assert train(tmp_path / "trimmed", **given)["final_return"] == 1
    assert train(tmp_path / "kept", keep_pauses=True, **given)["final_return"] < 0.7


def test_dagger_learns_where_bc_fails(rope, tmp_path):
    quick = {"round_steps": 250, "bc_updates": 500, "refit_updates": 200, "eval_episodes": 20}
    given = {"algo": "dagger", "env": ROPE, "expert": "toy:walk", "steps": 750, **quick}
    summary = train(tmp_path / "with", demos=rope, beta_steps=0, **given)
    assert summary["bc_return"] < 50 < 95 < summary["final_return"]
    assert summary["expert_labels"] == 750
    alone = train(tmp_path / "without", beta_steps=250, **given | {"steps": 1500})
    assert alone["final_return"] > 95
    folder = RunFolder(tmp_path / "without")
    rows = read_rows(folder.transitions, folder.plan())
    expert_acted = (rows["action"] == rows["label"]).all(1)
    assert expert_acted[:250].all() and expert_acted[250:].mean() < 0.05


FAST = {"hidden": [64, 64], "gamma": 0.8, "policy_averaging": 0.05}
SAM = {**FAST, "steps": 2500, "gamma": 0.5, "gradient_penalty": 0.1, "alpha": 0.05}
SAM |= {"discriminator_lr": 2e-3, "policy_averaging": 0.02}
PPO = {"round_steps": 500, "batch_size": 125, "discriminator_updates_per_step": 0.2, "gamma": 0.5}


@pytest.mark.parametrize(
    ("algo", "actions", "settings"),
    [
        ("sam", True, SAM),
        ("sam", False, SAM),
        ("gail", True, {"steps": 14000, "actor_lr": 5e-4, **PPO}),
        ("gail", False, {"steps": 14000, "actor_lr": 5e-4, **PPO}),
        (
            "fail",
            False,
            {"steps": 8000, "game_updates": 100, "game_lr": 1e-3, "bandwidth_quantile": 0.3},
        ),
        ("mobile", False, {"steps": 3000, **FAST}),
        (
            "sac",
            False,
            {"steps": 2500, "warmup_steps": 300, "batch_size": 64, "alpha": 0.03, **FAST},
        ),
    ],
)
def test_learns_to_chase(algo, actions, settings, chase, tmp_path):
    """Standing still earns -0.5, and the expert about -0.09."""
    demos = chase if actions else replace(chase, actions=chase.actions[:, :0])
    train(tmp_path, algo=algo, env=CHASE, demos=demos, eval_episodes=0, **settings)
    assert mean_return(tmp_path / "last.onnx", 100) > -0.3
