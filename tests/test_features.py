"""What the learner sees and says is worked out from the demonstrations, and is inside the file."""

from unittest.mock import ANY

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium.spaces import Box
from helpers import ROPE, tiny, train
from spoiled import Flicker, Reach, Servo, rig, shown

from mrfil_ray.agents.feature_choice import choose_features
from mrfil_ray.errors import UserError
from mrfil_ray.nets.normaliser import Normaliser
from mrfil_ray.runs.folder import RunFolder
from mrfil_ray.runs.journal import read_rows
from mrfil_ray.runs.plan import prepare
from mrfil_ray.settings.features import FeatureSettings
from mrfil_ray.tasks import table

TO_GOAL = [(0, 2), (1, 3)]


class Wrist(Reach):
    """A third action is the tool's roll, which must stay near pi, where it wraps."""

    action_space = Box(np.float32([-1, -1, -np.pi]), np.float32([1, 1, np.pi]))

    def begin(self):
        self.turn_to(np.pi)

    def turn_to(self, roll):
        self.extra = np.angle(np.exp(1j * (roll + self.np_random.normal(0, 0.01))))

    def step(self, action):
        self.turn_to(action[2])
        seen, _, there, _, _ = super().step(action)
        upright = np.cos(self.extra) < -0.95
        return seen, 0.0, there or not upright, False, {"is_success": there and upright}

    def expert(self):
        return np.r_[super().expert(), np.angle(-np.exp(1j * self.np_random.normal(0, 0.01)))]


gym.register("HeldWrist-v0", Wrist, max_episode_steps=60)


def chosen(kind, **given):
    spec = rig(kind).env_spec
    found = choose_features(FeatureSettings(**given), shown(kind).episodes, spec.low, spec.high)
    assert found.pop("directed")
    return found


@pytest.mark.parametrize(
    ("kind", "wanted"),
    [
        (Reach, {}),
        (Servo, {"relative_actions": [0, 1], "max_action_change": ANY}),
        (Flicker, {"ignored_columns": [4]}),
        (Wrist, {"angles": [4], "action_angles": [2]}),
    ],
)
def test_each_rig_gets_what_it_needs_and_no_more(kind, wanted):
    assert chosen(kind) == wanted | {"differences": TO_GOAL}


def test_what_is_given_is_kept():
    assert chosen(Servo, differences=[], memory=False) == {"relative_actions": [0, 1]}


@pytest.mark.parametrize("task", sorted(table("tasks").keys() - {"reacher"}))
def test_the_gaits_get_no_features(task):
    settings = prepare({"task": task})[0].settings
    assert not any(getattr(settings, name) for name in FeatureSettings.model_fields)


@pytest.mark.parametrize(
    ("kind", "given"), [(Servo, {"relative_actions": [0, None]}), (Wrist, {"action_angles": [2]})]
)
def test_actions_come_back_from_their_frame(kind, given):
    demos, spec = shown(kind).episodes, rig(kind).env_spec
    normaliser = Normaliser(5, spec.low, spec.high, FeatureSettings(**given))
    normaliser.fit(demos)
    action = normaliser.batch(demos).action
    framed = 0 if kind is Servo else 2
    assert action[:, framed].abs().max() == pytest.approx(1 / 1.5, rel=1e-3)
    back = normaliser.env_action(action, torch.tensor(demos.observations))
    np.testing.assert_allclose(back, demos.actions, atol=1e-5)


def test_an_angle_that_wraps_is_cloned_and_the_file_needs_no_wrapper(local_ray, tmp_path):
    given = {
        "algo": "bc",
        "env": "HeldWrist-v0",
        "demos": shown(Wrist),
        "eval_episodes": 20,
        "bc_updates": 300,
    }
    assert train(tmp_path / "raw", angles=[], action_angles=[], **given)["success_rate"] < 0.2
    assert train(tmp_path / "auto", **given)["success_rate"] > 0.9
    policy = onnxruntime.InferenceSession(tmp_path / "auto" / "policy.onnx")
    either_side = np.float32([[0, 0, 0.2, 0, sign * (np.pi - 1e-4)] for sign in (1, -1)])
    (actions,) = policy.run(None, {"observation": either_side})
    np.testing.assert_allclose(actions[0], actions[1], atol=0.01)


@pytest.mark.parametrize("algo", ["mrfil", "gail"])
def test_a_run_with_features_resumes_with_them(algo, local_ray, tmp_path):
    given = tiny(
        algo,
        env="HeldWrist-v0",
        demos=shown(Wrist),
        eval_episodes=0,
        relative_actions=[None, None, 4],
    )
    train(tmp_path, steps=50, **given)
    train(tmp_path, algo=algo, resume=True, steps=100)
    rows = read_rows(tmp_path / "transitions", RunFolder(tmp_path).plan())
    turned = np.angle(np.exp(1j * (rows["action"][:, 2] - rows["observation"][:, 4])))
    assert len(rows) == 100 and 0 < np.abs(turned).max() < 0.1


def test_the_choice_is_said_in_a_line():
    plan, _ = prepare({"env": "HeldWrist-v0", "demos": shown(Wrist)})
    assert plan.findings[-1].text == (
        "The learner also sees column 0 - column 2, column 1 - column 3; "
        "takes as angles column 4, action 2."
    )


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"differences": [[0, 3]]}, "names column 3"),
        ({"relative_actions": [0, 1]}, "one per action"),
        ({"algo": "sac", "angles": [0]}, "needs demonstrations"),
    ],
)
def test_features_that_cannot_be_are_refused(given, message, rope):
    with pytest.raises(UserError, match=message):
        prepare({"env": ROPE, "demos": rope, **given})
