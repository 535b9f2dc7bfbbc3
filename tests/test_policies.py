"""Experts in every form."""

import io
import os
import pickle
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
import toy
from helpers import ROPE, sample
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from mrfil_ray.envs import EnvRecipe
from mrfil_ray.errors import UserError
from mrfil_ray.policies.load import load_policy
from mrfil_ray.policies.weights import read_weights

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
OFF_POLICY = {"buffer_size": 1000, "batch_size": 32}


class Parts(toy.Dock):
    """Dict observations in float32 with no bounds, one of them constant."""

    observation_space = gym.spaces.Dict(
        at=gym.spaces.Box(-np.inf, np.inf, (2,)), battery=gym.spaces.Box(-np.inf, np.inf, (1,))
    )

    def observe(self):
        return {"at": super().observe(), "battery": np.float32([12])}


gym.register("Parts-v0", Parts, max_episode_steps=60)


def actions(path, env_id, observations):
    with EnvRecipe(env_id).make() as env:
        policy = load_policy(str(path), env)
    return np.array([policy(observation, 0) for observation in observations])


def trained(kind, env, path, options, **policy):
    options = options | {"policy_kwargs": {"net_arch": [16, 16], **policy}}
    keyed = isinstance(env.observation_space, gym.spaces.Dict)
    model = kind("MultiInputPolicy" if keyed else "MlpPolicy", env, seed=0, **options).learn(150)
    model.save(path)
    return model


@pytest.mark.parametrize(
    ("kind", "options", "policy"),
    [
        (sb3.SAC, OFF_POLICY, {}),
        (sb3.SAC, OFF_POLICY | {"use_sde": True}, {"activation_fn": torch.nn.ELU}),
        (sb3.TD3, OFF_POLICY, {"activation_fn": torch.nn.SiLU}),
        (sb3.PPO, {"n_steps": 64}, {}),
        (sb3.PPO, {"n_steps": 64, "use_sde": True}, {"squash_output": True}),
    ],
)
def test_a_zip_acts_as_stable_baselines3_does(kind, options, policy, tmp_path):
    model = trained(kind, gym.make(ROPE), tmp_path / "model.zip", options, **policy)
    seen = np.random.default_rng(0).normal(0, 30, (100, 3)).astype(np.float32)
    wanted = model.predict(seen, deterministic=True)[0]
    np.testing.assert_allclose(actions(tmp_path / "model.zip", ROPE, seen), wanted, atol=1e-4)


@pytest.mark.parametrize("env", [ROPE, "Pendulum-v1", "MountainCarContinuous-v0", "Parts-v0"])
@pytest.mark.parametrize(("kind", "options"), [(sb3.SAC, OFF_POLICY), (sb3.PPO, {"n_steps": 64})])
def test_a_zip_that_needs_normalisation_is_refused(kind, options, env, tmp_path):
    trained(kind, VecNormalize(DummyVecEnv([lambda: gym.make(env)])), tmp_path / "n.zip", options)
    with pytest.raises(UserError, match="VecNormalize"):
        actions(tmp_path / "n.zip", env, [])
    kind.load(tmp_path / "n.zip", env=gym.make(env)).save(tmp_path / "again.zip")
    with pytest.raises(UserError, match=r"VecNormalize.*load\(env=...\).*module:function"):
        actions(tmp_path / "again.zip", env, [])
    trained(kind, gym.make(env), tmp_path / "plain.zip", options)
    assert len(actions(tmp_path / "plain.zip", env, [])) == 0


def test_an_on_policy_zip_saved_again_still_acts(tmp_path):
    model = trained(sb3.PPO, gym.make(ROPE), tmp_path / "first.zip", {"n_steps": 64})
    sb3.PPO.load(tmp_path / "first.zip", env=gym.make(ROPE)).save(tmp_path / "again.zip")
    seen = np.float32([[0.1, 0.2, 0.9]])
    wanted = model.predict(seen, deterministic=True)[0]
    np.testing.assert_allclose(actions(tmp_path / "again.zip", ROPE, seen), wanted, atol=1e-4)


class ReLU(torch.nn.Tanh):
    pass


class Doubling(FlattenExtractor):
    def forward(self, observations):
        return 2 * observations


class OwnPolicy(ActorCriticPolicy):
    pass


@pytest.mark.parametrize(
    ("policy", "options", "message"),
    [
        ("MlpPolicy", {"activation_fn": lambda: torch.nn.ELU()}, "activation"),
        ("MlpPolicy", {"activation_fn": partial(torch.nn.LeakyReLU, 0.3)}, "activation"),
        ("MlpPolicy", {"activation_fn": ReLU}, "activation"),
        ("MlpPolicy", {"activation_fn": torch.nn.PReLU}, "not linear"),
        ("MlpPolicy", {"features_extractor_class": Doubling}, "features extractor"),
        (OwnPolicy, {}, "a class from test_policies"),
    ],
)
def test_a_zip_that_names_unknown_code_is_refused(policy, options, message, tmp_path):
    sb3.PPO(policy, gym.make(ROPE), policy_kwargs=options).save(tmp_path / "model.zip")
    with pytest.raises(UserError, match=f"{message}.*module:function"):
        actions(tmp_path / "model.zip", ROPE, [])


def test_a_zip_for_other_spaces_is_refused(tmp_path):
    rescaled = gym.wrappers.RescaleAction(gym.make(ROPE), -1, 1)
    sb3.PPO("MlpPolicy", rescaled).save(tmp_path / "model.zip")
    with pytest.raises(UserError, match="through a wrapper"):
        actions(tmp_path / "model.zip", ROPE, [])
    with pytest.raises(UserError, match="takes 3 observation columns"):
        actions(tmp_path / "model.zip", "Hopper-v5", [])


def test_the_sample_zips():
    seen = np.random.default_rng(0).normal(size=(50, 11)).astype(np.float32)
    zipped = actions(sample("samples/sb3-tqc-hopper.zip"), "Hopper-v5", seen)
    wanted = actions(sample("experts/hopper.onnx"), "Hopper-v5", seen)
    np.testing.assert_allclose(zipped, wanted, atol=1e-4)
    hanging = np.float32([[np.cos(0.2), np.sin(0.2), 0.5], [np.cos(0.2), -np.sin(0.2), -0.5]])
    for name in ("sac", "ppo"):
        left, right = actions(sample(f"samples/sb3-{name}-pendulum.zip"), "Pendulum-v1", hanging)
        assert -2 <= left[0] < -0.5 and 0.5 < right[0] <= 2


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("absent.onnx", "No policy at"),
        ("junk.onnx", "not an ONNX model"),
        ("junk.zip", "not a whole Stable-Baselines3 zip"),
        ("toy:absent", "Cannot load the policy"),
        ("toy:dock", "gave 3 numbers"),
    ],
)
def test_bad_policies(name, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for junk in ("junk.onnx", "junk.zip"):
        (tmp_path / junk).write_text("junk")
    with pytest.raises(UserError, match=message):
        actions(name, ROPE, np.ones((1, 3), np.float32))


def in_old_format(value):
    torch.save(value, file := io.BytesIO(), _use_new_zipfile_serialization=False)
    return file.getvalue()


def test_torchs_old_format_gives_its_tensors():
    table = torch.arange(12.0).view(3, 4)
    saved = {"net": torch.nn.Linear(2, 3).state_dict(), "part": table.T[1:], "n": torch.tensor(7)}
    torch.testing.assert_close(read_weights(in_old_format(saved)), saved, rtol=0, atol=0)
    with pytest.raises(ValueError, match="buffer"):
        read_weights(in_old_format(table)[:-4])


def test_torchs_old_format_runs_no_code(tmp_path):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(pickle.UnpicklingError, match="mkdir is not a tensor"):
        read_weights(in_old_format(Call()))
    assert not (tmp_path / "made").exists()
