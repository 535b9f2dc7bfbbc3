"""Discrete and mixed actions, and discrete observations."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import torch
from bare import Bare
from helpers import mean_return, recorded, sample, stored_rows, tiny, train
from toy import operate

from mrfil_ray import TrainedPolicy, UserError, load_demos
from mrfil_ray.agents.sac.agent import action_value
from mrfil_ray.envs import EnvRecipe
from mrfil_ray.nets.actor import Hybrid
from mrfil_ray.nets.choices import Choices
from mrfil_ray.policies.load import OnnxPolicy, load_policy
from mrfil_ray.runs.plan import prepare

PANEL, POLE = "toy:Panel-v0", "CartPole-v1"
QUICK_SAC = {"warmup_steps": 100, "gamma": 0.01, "alpha": 0.01, "actor_lr": 5e-3, "critic_lr": 5e-3}


def balance(observation):
    return int(observation @ [0.1, 0.3, 3, 1] > 0)


@pytest.fixture(scope="module")
def panel():
    return recorded(PANEL, operate, 8)


@pytest.fixture(scope="module")
def pole():
    return recorded(POLE, balance, 1)


def test_choices_go_to_one_hot_and_back():
    choices, action = Choices(np.array([3, 0, 2])), torch.tensor([[0.0, 0.3, 1], [-1, -0.2, -1]])
    hot = [[0.3, -1, 1, -1, -1, 1], [-0.2, 1, -1, -1, 1, -1]]
    torch.testing.assert_close(choices.expanded(action), torch.tensor(hot))
    torch.testing.assert_close(choices.collapsed(torch.tensor(hot)), action)


def test_draws_follow_the_probabilities_and_the_value_has_their_gradient(seeded):
    choices, chances = Choices(np.array([3])), torch.tensor([0.2, 0.3, 0.5])
    logits = chances.log().requires_grad_()
    action, log_prob = Hybrid(*[logits.expand(5000, 3)] * 2, choices).sample_with_log_prob()
    torch.testing.assert_close((action.mean(0) + 1) / 2, chances, atol=0.02, rtol=0)
    assert log_prob[0].item() == pytest.approx(-1.0297, abs=1e-3)

    def critic(obs, *action):  # It has no slope.
        return torch.tensor([1.0, 4, 2])[torch.cat(action, 1).argmax(1)][None]

    action_value(critic, torch.zeros(5000, 1), action, choices).mean().backward()
    torch.testing.assert_close(logits.grad, chances * (torch.tensor([1, 4, 2]) - 2.4))


def test_a_clone_works_controls_of_every_kind(panel, tmp_path):
    train(tmp_path, algo="bc", env=PANEL, demos=panel, bc_updates=300, eval_episodes=0)
    assert mean_return(tmp_path, 2) > 48
    action = TrainedPolicy(tmp_path).act((3, np.array([0.8, -0.6])))
    assert action[0] == pytest.approx(0.4, abs=0.1) and action[1:].tolist() == [1, 1, 0, 6, 0]
    with pytest.raises(UserError, match="whole number from 1 to 3"):
        TrainedPolicy(tmp_path).act((4, np.zeros(2)))


def test_a_recording_may_hold_values_and_keys_in_its_own_order():
    shown = [(1 + i % 3, np.array([np.sin(i), np.cos(i)])) for i in range(30)]
    acted = [operate(each) for each in shown[:-1]]
    keys = {str(i): np.array([a["keys"][i] for a in acted]) for i in range(2)}
    actions = {"keys": keys} | {k: np.array([a[k] for a in acted]) for k in ("gear", "dial")}
    observations = {str(i): np.array([each[i] for each in shown]) for i in (1, 0)}
    _, demos = prepare(
        {"env": PANEL, "demos": [{"observations": observations, "actions": actions}]}
    )
    np.testing.assert_allclose(demos.observations[0], [1, 0, 0, 0, 1])
    np.testing.assert_allclose(demos.actions[0], [0, -1, 0, 1, 5, 2])


def test_one_hot_actions_are_read_and_other_numbers_refused(pole):
    hot = replace(pole, actions=np.eye(2, dtype="f4")[pole.actions[:, 0].astype(int)])
    np.testing.assert_array_equal(prepare({"env": POLE, "demos": hot})[1].actions, pole.actions)
    with pytest.raises(UserError, match=r"holds -1, but .* whole number from 0 to 1"):
        prepare({"env": POLE, "demos": load_demos(replace(pole, actions=2 * pole.actions - 1))})


@pytest.mark.parametrize("algo", ["mrfil", "gail", "sam", "dagger", "sac"])
def test_a_method_takes_whole_numbers_and_exports_one(algo, pole, local_ray, tmp_path):
    own = {"expert": balance} if algo == "dagger" else {} if algo == "sac" else {"demos": pole}
    train(tmp_path, **tiny(algo, env=POLE, steps=100, eval_episodes=0, **own))
    assert set(stored_rows(tmp_path)["action"].ravel()) == {0, 1}
    rows = {"observation": np.zeros((3, 4), np.float32)}
    (action,) = OnnxPolicy(tmp_path / "last.onnx").session.run(None, rows)
    assert (action.dtype, action.shape) == (np.int64, (3,))
    assert gym.make(POLE).action_space.contains(TrainedPolicy(tmp_path).act(np.zeros(4)))


def test_sac_learns_the_controls():
    run = Bare("cpu", algo="sac", env=PANEL, hidden=[32, 32], batch_size=32, **QUICK_SAC)
    run.train(600)
    assert np.mean(run.play(2)[0].rewards) > 0.75  # Chance is under 0.45.


@pytest.mark.parametrize("algo", ["mrfil-paper", "fail", "mobile"])
def test_the_other_methods_refuse(algo, pole):
    with pytest.raises(UserError, match=r"takes no discrete actions\. These do: mrfil, bc"):
        prepare({"algo": algo, "env": POLE, "demos": pole})


def test_a_discrete_ppo_zip_is_an_expert():
    path = str(sample("samples/sb3-ppo-cartpole.zip"))
    assert mean_return(path, 1, env=POLE) == 500
    with pytest.raises(UserError, match="discrete, and the environment's continuous"):
        mean_return(path, 1, env="Pendulum-v1")


@pytest.mark.parametrize("space", [gym.spaces.MultiDiscrete([3, 2]), gym.spaces.MultiBinary(3)])
def test_zips_with_several_choices_act_as_their_library_does(space, tmp_path):
    from stable_baselines3 import PPO

    def make():
        return gym.wrappers.TransformAction(gym.make(POLE), lambda action: 0, space)

    (model := PPO("MlpPolicy", make(), seed=0, device="cpu")).save(tmp_path / "expert.zip")
    rows = np.random.default_rng(0).normal(size=(20, 4)).astype("f4")
    with EnvRecipe("own", factory=make).make() as env:
        policy = load_policy(str(tmp_path / "expert.zip"), env)
    wanted = model.predict(rows, deterministic=True)[0]
    np.testing.assert_array_equal([policy(row, 0) for row in rows], wanted)
