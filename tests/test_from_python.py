"""Environments and experts that are Python objects, and a run's policy as one."""

import os
import subprocess
import sys
import threading

import numpy as np
import onnx
import pytest
import ray
import toy
from helpers import config_for, finish, recorded, stored_rows, tiny, train

from mrfil_ray import TrainedPolicy, UserError
from mrfil_ray.envs import EnvRecipe
from mrfil_ray.policies.load import OnnxPolicy


@pytest.mark.parametrize(
    "factory",
    [
        toy.Tightrope,
        lambda config: toy.Tightrope(**config),
        lambda config=None: toy.Tightrope(**config),
        lambda options=None: toy.Tightrope(**options),
        lambda port=None, sign=1: toy.Tightrope(sign=sign, label=port),
        lambda sign: toy.Tightrope(sign=sign),
        lambda **args: toy.Tightrope(**args),
        lambda: toy.Tightrope(sign=-1),
    ],
)
def test_a_function_gets_its_arguments_as_it_takes_them(factory):
    takes_none = getattr(factory, "__code__", None) and not factory.__code__.co_varnames
    with EnvRecipe("", {} if takes_none else {"sign": -1}, factory=factory).make() as env:
        assert (env.unwrapped.sign, env.unwrapped.wobble) == (-1, 0.05)


def test_an_instance_and_an_expert_object_are_used_as_they_are(local_ray, tmp_path):
    class Expert:
        def __init__(self):
            self.lock, self.asked = threading.Lock(), 0

        def __call__(self, observation):
            self.asked += 1
            return toy.dock(observation)

    rig, expert, out = toy.Rig(log := tmp_path / "log"), Expert(), tmp_path / "run"
    rig.lock = threading.Lock()  # No copy can be made of one.
    given = tiny("dagger", steps=100, eval_episodes=1, eval_every=50, max_episode_steps=30)
    found = finish(config_for(out, expert=expert, **given).environment(rig).build_algo())
    calls = "".join(line[0] for line in log.read_text().splitlines())
    assert (calls, expert.asked) == ("o" + "s" * (100 + found["eval_steps"]), 100)
    rows = stored_rows(out)  # Evaluation moved it, and no transition spans that.
    moved = rows["next_observation"] - rows["observation"]
    np.testing.assert_allclose(moved, 0.1 * rows["action"], atol=1e-5)
    with pytest.raises(UserError, match=r"The expert of .* was given from Python"):
        train(out, algo="dagger", resume=True, env=rig)
    with pytest.raises(UserError, match="Give a function that makes it"):
        train(tmp_path / "other", env=rig, expert=expert, control_hz=20, **given)


def test_functions_travel_to_the_env_runners_process(local_ray, tmp_path):
    log = tmp_path / "log"
    given = tiny("dagger", steps=60, eval_episodes=0, control_hz=1000, expert=lambda at: -at)
    finish(config_for(tmp_path / "run", **given).environment(lambda: toy.Rig(log)).build_algo())
    rows = stored_rows(tmp_path / "run")
    assert log.read_text().count("s") == len(rows) == 60
    np.testing.assert_array_equal(rows["label"][0], np.maximum(-rows["observation"][0], [-1, -3]))


def test_a_runs_policy_takes_dicts_and_needs_neither_torch_nor_ray(local_ray, tmp_path):
    demos = recorded(env := "toy:AwkwardDock-v0", "toy:awkward_dock")
    train(tmp_path, **tiny("bc", env=env, demos=demos, eval_episodes=0))
    script = f"""
import sys
from mrfil_ray import TrainedPolicy
print(*TrainedPolicy({str(tmp_path)!r}).act({{"battery": [12], "x": [6e4], "y": [1e-5]}}))
assert not {{"torch", "ray"}} & sys.modules.keys()
"""
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout
    wanted = OnnxPolicy(tmp_path / "policy.onnx")(np.float32([1e-5, 6e4, 12]), 0)
    np.testing.assert_array_equal(np.float32(printed.split()), wanted)
    with pytest.raises(UserError, match="lacks 'y'"):
        TrainedPolicy(tmp_path).act({"x": [0]})
    with pytest.raises(UserError, match="takes 3 finite numbers"):
        TrainedPolicy(tmp_path).act([0, 0])


def test_a_policys_state_is_carried_until_reset(tmp_path):
    text = """<ir_version: 8, opset_import: ["" : 17]>
    total (float[N, 1] observation, float[N, 1] state)
    => (float[N, 1] action, float[N, 1] next_state)
    { action = Add(observation, state) next_state = Identity(action) }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "policy.onnx")
    policy = TrainedPolicy(tmp_path)
    assert [policy.act([2])[0] for _ in range(3)] == [2, 4, 6]
    policy.reset()
    assert policy.act([2])[0] == 2


def test_rays_workers_have_the_runs_own_priority(local_ray):
    assert ray.get(ray.remote(lambda: os.nice(0)).remote()) == os.nice(0)
