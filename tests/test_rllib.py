"""From Python it is plain RLlib: configs, checkpoints, env runners and Tune."""

import os
import signal

import pytest
import ray
import torch
import toy
import yaml
from helpers import ROPE, assert_same_arrays, config_for, finish, summary, tiny, weights
from ray import tune
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner

from mrfil_ray import MRFIL, GAILConfig, MRFILConfig, SAMConfig, UserError
from mrfil_ray.algorithms.refusals import CALLED_HOOKS
from mrfil_ray.errors import RunError
from mrfil_ray.runs.folder import RunFolder

pytestmark = pytest.mark.usefixtures("local_ray")


def test_a_given_value_is_kept_even_if_it_equals_the_default():
    config = MRFILConfig()
    assert "gamma" not in config.copy().update_from_dict(config.to_dict()).given()
    assert config.training(gamma=0.97).given()["gamma"] == 0.97


def test_a_config_shows_the_values_in_force():
    assert MRFILConfig().gamma is None  # It follows the demonstrations.
    assert (GAILConfig().gamma, GAILConfig().seed) == (0.99, 0)
    config = MRFILConfig().imitation(gamma=0.9, actor_lr=0.01, seed=4, eval_episodes=2)
    assert (config.gamma, config.lr, config.seed, config.evaluation_duration) == (0.9, 0.01, 4, 2)
    assert MRFILConfig().evaluation(evaluation_duration=10).given()["eval_episodes"] == 10


@pytest.mark.parametrize(
    ("call", "options", "setting", "same", "other"),
    [
        ("debugging", {"seed": 1}, "seed", 1, 2),
        ("training", {"gamma": 0.9}, "gamma", 0.9, 0.8),
        ("training", {"lr": 0.1}, "actor_lr", 0.1, 0.2),
        ("environment", {"env": ROPE}, "env", ROPE, "Hopper-v5"),
        ("environment", {"env_config": {"sign": 1}}, "env_args", {"sign": 1}, {"sign": -1}),
        ("evaluation", {"evaluation_duration": 10}, "eval_episodes", 10, 0),
        ("evaluation", {"evaluation_interval": 2}, "eval_every", 500, 100),
    ],
)
def test_a_setting_given_two_ways_must_agree(call, options, setting, same, other):
    config = getattr(MRFILConfig(), call)(**options)
    assert config.imitation(**{setting: same}).given()[setting] == same
    with pytest.raises(UserError, match=f"{setting} is given twice"):
        config.imitation(**{setting: other}).validate()


def test_rllibs_seed_does_not_override_a_grid_of_seeds(tmp_path):
    config = SAMConfig().debugging(seed=7).imitation(seed=tune.grid_search([0, 1]))
    run_config = tune.RunConfig(storage_path=str(tmp_path), verbose=0)
    with pytest.raises(UserError, match="seed is given twice"):
        tune.Tuner(config.algo_class, param_space=config, run_config=run_config).fit()


class AfterEvaluation(RLlibCallback):
    def on_evaluate_end(self, **arguments):
        pass


@pytest.mark.parametrize("kind", [MRFILConfig, GAILConfig])
@pytest.mark.parametrize(
    ("call", "option", "value"),
    [
        ("env_runners", "env_to_module_connector", print),
        ("env_runners", "module_to_env_connector", print),
        ("env_runners", "env_runner_cls", SingleAgentEnvRunner),
        ("env_runners", "num_envs_per_env_runner", 2),
        ("env_runners", "rollout_fragment_length", 10),
        ("environment", "clip_rewards", True),
        ("rl_module", "model_config", {"fcnet_hiddens": [8]}),
        ("rl_module", "rl_module_spec", RLModuleSpec()),
        ("training", "model", {"fcnet_hiddens": [8]}),
        ("training", "optimizer", {"type": "sgd"}),
        ("training", "train_batch_size_per_learner", 8),
        ("learners", "learner_connector", print),
        ("learners", "num_learners", 1),
        ("framework", "framework", "tf2"),
        ("multi_agent", "policies", {"a", "b"}),
        ("offline_data", "input_", "demos"),
        ("evaluation", "evaluation_num_env_runners", 1),
        ("evaluation", "evaluation_config", {"explore": True}),
        ("callbacks", "on_evaluate_end", print),
        ("fault_tolerance", "restart_failed_env_runners", True),
        ("reporting", "min_time_s_per_iteration", 1),
    ],
)
def test_an_option_without_effect_is_refused_by_name(kind, call, option, value):
    with pytest.raises(UserError, match=rf"^RLlib's option \w*{option.strip('_')}.* is not supp"):
        getattr(kind(), call)(**{option: value}).validate()


def test_callbacks_run_and_other_calls_work_or_say_why_not(rope, tmp_path):
    class Called(set):
        def __deepcopy__(self, memo):
            return self

    called = Called()
    hooks = {hook: lambda hook=hook, **_: called.add(hook) for hook in CALLED_HOOKS}
    config = config_for(tmp_path, **tiny("sam", env=ROPE, demos=rope, steps=150, eval_episodes=0))
    with pytest.raises(UserError, match="on_evaluate_end is not supported"):
        config.copy().callbacks(AfterEvaluation).validate()
    algo = config.framework("torch").callbacks(**hooks).build_algo()
    finish(algo)
    assert called == CALLED_HOOKS
    assert not torch.are_deterministic_algorithms_enabled()
    assert 2 <= algo.get_module().forward_inference({"obs": torch.zeros(1, 3)})["actions"] <= 6
    with pytest.raises(UserError, match="restore_from_path"):
        algo.set_weights(algo.get_weights())
    with pytest.raises(UserError, match="forward_inference"):
        algo.compute_single_action([0, 0, 0])
    with pytest.raises(UserError, match="from_checkpoint"):
        algo.config.build_algo()


def test_rllibs_own_calls(rope, tmp_path, real_actor):
    config = MRFILConfig().environment(ROPE, env_config={"wobble": 0.01}).debugging(seed=3)
    config.training(gamma=0.99, tau=2).evaluation(evaluation_interval=2, evaluation_duration=2)
    algo = config.imitation(out=tmp_path / "run", demos=rope, **tiny(steps=200)).build_algo()
    assert isinstance(algo.reward_actor, ray.actor.ActorHandle)
    results = [algo.train() for _ in range(6)]
    assert [r["phase"] for r in results] == [
        "cloning",
        "dynamics",
        "reward",
        "mbsr",
        *["online"] * 2,
    ]
    assert results[-1]["env_runners"]["num_env_steps_sampled_lifetime"] == 100
    assert results[-1]["learners"]["critic_loss"] > 0
    assert results[-1]["evaluation"]["env_runners"]["num_episodes"] == 2
    assert algo.evaluate()["env_runners"]["episode_return_mean"] == results[-1]["eval_return"]
    stored = yaml.safe_load((tmp_path / "run" / "config.yaml").read_text())
    assert [stored[k] for k in ("seed", "gamma", "tau", "eval_every")] == [3, 0.99, 2, 100]
    shown = algo.config
    assert (shown.seed, shown.lr, shown.env) == (3, stored["actor_lr"], ROPE)
    assert shown.settings["eval_every"] == 100
    runner, learner = algo.get_module().exploration.actor, algo.learner.agent.actor
    assert runner is not learner and runner.net.weights[0].equal(learner.net.weights[0])

    saved, state = algo.save_to_path(tmp_path / "saved"), algo.learner.arrays()
    assert not list((tmp_path / "saved").rglob("*.pkl"))
    algo.train()
    later = algo.learner.arrays()
    algo.restore_from_path(saved)
    assert_same_arrays(algo.learner.arrays(), state)
    algo.train()
    assert_same_arrays(algo.learner.arrays(), later)
    algo.stop()
    assert summary(tmp_path / "run")["status"] == "stopped"

    opened = MRFIL.from_checkpoint(saved, out=tmp_path / "opened")
    assert_same_arrays(opened.learner.arrays(), state)
    assert finish(opened)["env_steps"] == 200
    fresh = config.imitation(out=tmp_path / "fresh").build_algo()
    fresh.restore(saved)
    assert_same_arrays(fresh.learner.arrays(), state)
    with pytest.raises(UserError, match="later steps"):
        fresh.save_to_path(tmp_path / "run")
    assert finish(fresh)["env_steps"] == 200


def test_a_tuner_with_a_grid_and_an_environment_class(rope_file, tmp_path):
    class Rope(toy.Tightrope):
        def __init__(self, config):
            super().__init__(**config)

    config = SAMConfig().environment(Rope, env_config={"wobble": 0.1})
    config.imitation(demos=rope_file, n_step=tune.grid_search([1, 2]), **tiny("sam", steps=100))
    run_config = tune.RunConfig(storage_path=str(tmp_path), verbose=0)
    results = tune.Tuner(config.algo_class, param_space=config, run_config=run_config).fit()
    assert not results.errors
    folders = [RunFolder(path.parent) for path in tmp_path.glob("*/*/run/config.yaml")]
    assert sorted(folder.config()["n_step"] for folder in folders) == [1, 2]
    assert [result.metrics["num_env_steps_sampled_lifetime"] for result in results] == [100, 100]
    assert_same_arrays(weights(results[0].checkpoint.path), weights(f"{results[0].path}/run"))


def test_remote_env_runners_share_the_steps_exactly(rope, tmp_path):
    given = tiny("sam", env=ROPE, demos=rope, steps=151, eval_episodes=0)
    config = config_for(tmp_path / "run", env_args={"ledger": str(tmp_path / "ledger")}, **given)
    assert finish(config.env_runners(num_env_runners=2).build_algo())["env_steps"] == 151
    assert sorted((tmp_path / "ledger").read_text()) == sorted("s" * 151 + "oc" * 3)


def test_mistakes_in_a_config_are_refused():
    with pytest.raises(UserError, match="Did you mean 'tau'"):
        MRFILConfig().imitation(tua=1)
    with pytest.raises(UserError, match="Did you mean 'threshold'"):
        MRFILConfig().update_from_dict({"treshold": 1})
    with pytest.raises(UserError, match="SAMConfig"):
        MRFILConfig().imitation(algo="sam")


def test_a_killed_reward_actor_changes_nothing(rope, tmp_path, request):
    given = tiny(env=ROPE, demos=rope, steps=150, eval_episodes=0)
    finish(config_for(tmp_path / "calm", **given).build_algo())
    request.getfixturevalue("real_actor")
    algo = config_for(tmp_path / "killed", **given).build_algo()
    assert algo.config.gamma == RunFolder(tmp_path / "killed").config()["gamma"]
    while algo.train()["env_steps"] < 50:
        pass
    os.kill(ray.get(algo.reward_actor.__ray_call__.remote(lambda _: os.getpid())), signal.SIGKILL)
    finish(algo)
    assert_same_arrays(weights(tmp_path / "calm"), weights(tmp_path / "killed"))


@pytest.mark.parametrize(
    ("fault", "message"), [("nan_at", "NaN or infinite observation"), ("raise_at", "motor")]
)
def test_a_failing_environment_stops_the_run_and_keeps_its_steps(fault, message, rope, tmp_path):
    args = {fault: 120, "ledger": str(tmp_path / "ledger")}
    given = tiny("sam", env=ROPE, env_args=args, demos=rope, steps=200, eval_episodes=0)
    with pytest.raises(RunError, match=message):
        finish(config_for(tmp_path / "run", **given).build_algo())
    found = summary(tmp_path / "run")
    assert (found["status"], found["env_steps"], found["lost_steps"]) == ("failed", 119, 1)
    assert (tmp_path / "ledger").read_text().endswith("sc")
    assert weights(tmp_path / "run")["updates"] == 100
    assert finish(config_for(tmp_path / "run", "sam", resume=True).build_algo())["env_steps"] == 200


def test_a_nan_loss_keeps_the_last_good_checkpoint(rope, tmp_path):
    algo = config_for(tmp_path, **tiny("sam", env=ROPE, demos=rope, steps=200)).build_algo()
    algo.train()
    good, policy = weights(tmp_path), (tmp_path / "policy.onnx").read_bytes()
    algo.learner.agent.critic.weights[0].data[0, 0, 0] = float("nan")
    with pytest.raises(RunError, match="diverged"):
        finish(algo)
    assert_same_arrays(weights(tmp_path), good)
    assert (tmp_path / "policy.onnx").read_bytes() == policy


def test_a_full_disk_or_a_torn_checkpoint_spares_the_one_before(rope, tmp_path, monkeypatch):
    given = tiny("sam", env=ROPE, demos=rope, steps=250, checkpoint_seconds=0, eval_episodes=0)
    algo, folder = config_for(tmp_path, **given).build_algo(), RunFolder(tmp_path)
    for _ in range(3):
        algo.train()

    def half_written(file, **arrays):
        file.write(b"PK")
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr("numpy.savez", half_written)
        finish(algo)
    assert len(list((tmp_path / "checkpoints").iterdir())) == 2
    assert weights(tmp_path)["updates"] == 150
    newest = folder.checkpoints()[-1]
    newest.write_bytes(newest.read_bytes()[:5000])
    assert weights(tmp_path)["updates"] == 100
    assert finish(config_for(tmp_path, "sam", resume=True).build_algo())["env_steps"] == 250
    assert weights(tmp_path)["updates"] == 250


def test_two_processes_never_train_in_one_folder(rope, tmp_path):
    algo = config_for(tmp_path, **tiny("bc", env=ROPE, demos=rope)).build_algo()
    with pytest.raises(UserError, match="Another process"):
        config_for(tmp_path, "bc", resume=True).build_algo()
    algo.stop()
