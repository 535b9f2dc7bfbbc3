"""Where demonstrations are smooth, nothing that is sent goes much further or faster."""

import gymnasium as gym
import numpy as np
import pytest
from helpers import ROOT, episodes_through, stored_rows, tiny, train
from spoiled import Gripper, shown

from mrfil_ray.agents.gentleness import gentle_rates
from mrfil_ray.errors import UserError
from mrfil_ray.policies.load import OnnxPolicy
from mrfil_ray.runs.plan import prepare

COLUMNS = {
    "episode": "take",
    "observations": "shoulder_pos,elbow_pos,marker_x,marker_y",
    "actions": "shoulder_cmd,elbow_cmd",
}
ARM = {"env": "mock_rigs:Arm-v0", "demos": ROOT / "benchmarks/demos/arm.csv", "columns": COLUMNS}
gym.register("Jaws-v0", Gripper, max_episode_steps=60)


def fastest(actions, steps):
    return np.abs(np.diff(actions, axis=0))[steps[1:] > 0].max(0)


@pytest.mark.parametrize("algo", ["mrfil", "sam", "gail"])
def test_exploration_and_the_file_keep_to_twice_the_demonstrated_rate(algo, local_ray, tmp_path):
    demos = prepare(ARM)[1].episodes
    limit = 2.001 * np.abs(np.diff(demos.actions, axis=0))[demos.follows()].max(0)
    train(tmp_path, **tiny(algo, steps=100, eval_episodes=0), **ARM)
    rows = stored_rows(tmp_path)
    assert (fastest(rows["action"], rows["step"]) <= limit).all()
    first = rows[rows["step"] == 0]
    assert (np.abs(first["action"] - first["observation"][:, :2]) <= limit).all()

    policy, steps = OnnxPolicy(tmp_path / "last.onnx"), np.arange(40)
    jumping = np.random.default_rng(0).uniform(0, 2, (40, 4))
    sent = np.array([policy(seen, step) for seen, step in zip(jumping, steps, strict=True)])
    np.testing.assert_allclose(fastest(sent[1:], steps[1:]), limit, rtol=0.01)
    assert np.ptp(sent[:, 1]) <= 2 * np.ptp(demos.actions[:, 1])


def test_tighter_limits_hold_from_the_first_random_step(local_ray, tmp_path):
    limits = {"action_range": [[1.5, 1.7], None], "max_action_change": [None, 0.01]}
    train(tmp_path, **tiny("sac", env=ARM["env"], steps=50, eval_episodes=0), **limits)
    rows = stored_rows(tmp_path)
    assert (rows["action"][:, 0].min(), rows["action"][:, 0].max()) == pytest.approx((1.5, 1.7))
    assert fastest(rows["action"], rows["step"])[1] == pytest.approx(0.01, rel=1e-3)


def test_a_first_target_may_be_as_far_off_as_the_demonstrators():
    arm = np.linspace(0, 0.5, 20)[:, None]
    demos = episodes_through(arm, actions=lambda seen: 0.5 + 0.01 * seen)
    assert gentle_rates(demos, np.array([2.0]), [0]) == [1.0]
    assert gentle_rates(demos, np.array([2.0]), [None])[0] < 0.001


def test_a_gripper_is_sent_only_its_two_values(local_ray, tmp_path):
    train(tmp_path, **tiny("sam", env="Jaws-v0", demos=shown(Gripper), steps=50, eval_episodes=0))
    assert set(stored_rows(tmp_path)["action"][:, 2]) == {-1, 1}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"action_range": [[3, 4], None]}, "leaves action 0 no value"),
        ({"max_action_change": [0.1]}, "one per action"),
        ({"max_action_change": [0.1, 0.1], "memory": False}, "memory=false"),
        ({"switches": [[2, 0, 1]]}, "names column 2"),
    ],
)
def test_limits_that_cannot_be_are_refused(given, message):
    with pytest.raises(UserError, match=message):
        prepare(ARM | given)
