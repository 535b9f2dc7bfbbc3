"""Environments that change, exit or hang, and files that are cut short."""

import signal
from dataclasses import replace

import numpy as np
import pytest
import toy
import yaml
from helpers import (
    CHASE,
    ROPE,
    assert_same_arrays,
    config_for,
    finish,
    mrfil,
    sets,
    spawn,
    summary,
    tiny,
    train,
    weights,
)

from mrfil_ray.errors import RunError, UserError
from mrfil_ray.runs.folder import RunFolder, plain
from mrfil_ray.runs.journal import read_rows
from mrfil_ray.runs.plan import prepare
from mrfil_ray.settings.parsing import parse_pairs


def sam(rope, **more):
    return tiny("sam", env=ROPE, demos=rope, steps=100, eval_episodes=0) | more


def test_changed_spaces_are_refused_and_other_arguments_recorded(
    local_ray, rope, tmp_path, capfd, monkeypatch
):
    out = tmp_path / "run"
    train(out, **sam(rope, env_args={"wobble": 0.1, "label": "a"}))
    before = (out / "config.yaml").read_bytes()
    for command in (["train", "--out", out, "--resume", "--steps", 150], ["evaluate", out]):
        status, _, error = mrfil(capfd, *command, "--env-arg", "most=5")
        assert (
            status == 2
            and "action bounds in column 0 changed from [2.0, 6.0] to [2.0, 5.0]" in error
        )
    assert (out / "config.yaml").read_bytes() == before

    with monkeypatch.context() as patch, pytest.raises(UserError, match="observation bounds"):
        patch.setattr(toy.Tightrope, "observation_space", toy.Box(-9, 9, (3,)))
        train(out, algo="sam", resume=True, steps=150)
    assert (
        train(out, algo="sam", resume=True, steps=150, env_args={"label": "b"})["env_steps"] == 150
    )
    config = yaml.safe_load((out / "config.yaml").read_text())
    assert config["env_args"] == {"wobble": 0.1, "label": "b"}
    assert config["earlier_env_args"] == [
        {"until_step": 100, "env_args": {"wobble": 0.1, "label": "a"}}
    ]


def test_arguments_reach_the_environment_as_they_were_typed(rope, tmp_path):
    typed = {"day": "2027-01-04", "at": "12:30", "serial": "0012"}
    args = parse_pairs([*map("=".join, typed.items()), "gains={1: 0.5}", "count=12"])
    assert args == plain(args) == typed | {"gains": {1: 0.5}, "count": 12}
    given = sam(rope, env_args=parse_pairs(["label=2027-01-04"]))
    RunFolder(tmp_path).create(*prepare(given))
    assert RunFolder(tmp_path).plan().recipe.args == {"label": "2027-01-04"}


def test_actions_on_another_scale_stop_the_run_early(local_ray, chase, tmp_path):
    scaled = replace(chase, actions=chase.actions / 2, action_names=("push",))
    given = tiny("sam", env=CHASE, demos=scaled, steps=300, eval_episodes=0)
    with pytest.raises(UserError, match=r"first 250 real steps disagree.*push.*another scale"):
        train(tmp_path, **given)
    assert summary(tmp_path)["env_steps"] == 250
    assert train(tmp_path, algo="sam", resume=True, trust_demos=True)["env_steps"] == 300


def test_an_exit_in_step_fails_the_run(local_ray, rope, tmp_path):
    with pytest.raises(RunError, match=r"called sys.exit\(None\) in its step"):
        train(tmp_path, **sam(rope, env_args={"exit_at": 70}))
    assert [summary(tmp_path)[name] for name in ("status", "env_steps")] == ["failed", 69]


def test_a_vector_reward_is_named_and_stops_nothing(local_ray, rope, tmp_path, caplog):
    found = train(tmp_path, **sam(rope, env_args={"sign": [1, 2]}, eval_episodes=1))
    assert (found["status"], found["final_return"]) == ("finished", None)
    assert "reward is not a single number" in caplog.text


def test_demonstrations_that_sac_ignores_are_named(rope_file):
    plan, demos = prepare({"algo": "sac", "env": ROPE, "demos": rope_file})
    assert demos is None and f"nothing from {rope_file}" in plan.findings[-1].text


def test_a_step_that_hangs_is_reported_and_a_signal_ends_it(rope_file, tmp_path):
    given = ["train", "--env", ROPE, "--demos", rope_file, *sets(tiny("sam"))]
    given += ["--env-arg", "hang_at=70", "--env-arg"]
    runs = {
        tmp_path / deaf: spawn(*given, f"deaf={deaf}", "--out", tmp_path / deaf)
        for deaf in ("false", "true")
    }
    try:
        for process in runs.values():
            assert any("step has not returned for 1" in line for line in process.stdout)
            process.send_signal(signal.SIGTERM)
        for out, process in runs.items():
            assert process.wait(60) == 130
            found = summary(out)
            assert (found["status"], found["env_steps"], found["lost_steps"]) == ("stopped", 69, 1)
            assert weights(out)["updates"] == 50
    finally:
        for process in runs.values():
            process.kill()


def test_a_file_that_lost_its_last_bytes_costs_only_those_steps(local_ray, rope, tmp_path):
    train(tmp_path, **sam(rope))
    plan, steps = RunFolder(tmp_path).plan(), tmp_path / "transitions"
    before = read_rows(steps, plan)
    for path in steps.glob("000000.*"):
        path.write_bytes(path.read_bytes()[:-50])
    found = train(tmp_path, algo="sam", resume=True, steps=150)
    assert (found["status"], found["env_steps"], found["lost_steps"]) == ("finished", 150, 2)
    np.testing.assert_array_equal(read_rows(steps, plan)["action"][:98], before["action"][:98])
    in_order = read_rows(steps, plan)["action"]
    (steps / "000001.notes").write_bytes(b"")
    np.testing.assert_array_equal(read_rows(steps, plan)["action"], in_order)
    (steps / "000001.bin").unlink()
    with pytest.raises(UserError, match="Put the missing files back"):
        train(tmp_path, algo="sam", resume=True)


def test_two_env_runners_steps_come_back_in_the_order_that_they_were_learned(
    local_ray, rope, tmp_path
):
    config = config_for(tmp_path, **sam(rope, steps=200, checkpoint_seconds=0))
    finish(config.env_runners(num_env_runners=2).build_algo())
    finished = weights(tmp_path)
    RunFolder(tmp_path).checkpoints()[-1].unlink()
    train(tmp_path, algo="sam", resume=True)
    assert_same_arrays(weights(tmp_path), finished)
