"""Acting on the clock. No test here depends on how fast the machine is."""

import os
import shutil
import signal
import time

import numpy as np
import pandas as pd
import pytest
from helpers import (
    RIG,
    addresses,
    config_for,
    finish,
    run,
    sets,
    spawn,
    stored_rows,
    summary,
    tiny,
    train,
    weights,
)

from mrfil_ray.data.readers import npz
from mrfil_ray.envs import clock
from mrfil_ray.errors import RunError, UserError
from mrfil_ray.runs import timing
from mrfil_ray.runs.folder import RunFolder
from mrfil_ray.runs.opening import locked
from mrfil_ray.runs.plan import prepare
from mrfil_ray.settings import RunSettings


def on_clock(dock, log, algo="sam-bc", faults=None, **more):
    args = {"log": str(log), "faults": faults}
    return tiny(algo, env=RIG, env_args=args, demos=dock, control_hz=200, eval_episodes=0) | more


def calls(log):
    return pd.read_csv(log, sep=" ", names=["call", "pid", "time"])


def steps_in(log):
    return log.read_text().count("s") if log.exists() else 0


def wait_until(condition):
    while not condition():
        time.sleep(0.02)


class FakeTime:
    now = 0.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


@pytest.mark.parametrize("step_takes", [0.001, 0.05])
def test_the_rate_holds_whether_or_not_the_rig_sleeps(step_takes, tmp_path, monkeypatch):
    fake, began = FakeTime(), []
    for module in (clock, timing):
        monkeypatch.setattr(module, "time", fake)
    monkeypatch.setattr(signal, "setitimer", lambda *_: None)
    held = timing.RunnerClock(RunSettings(control_hz=20), tmp_path, launched=-1)
    for stalls in ({}, {5: 1.05 - step_takes}):
        with held.resetting():
            fake.sleep(2)
        for step in range(10):
            fake.sleep(stalls.get(step, 0))
            with held.stepping():
                began.append(fake.now)
                fake.sleep(step_takes)
    gaps = [*[0.05] * 9, 2.05, *[0.05] * 4, 1.05, *[0.05] * 4]  # No burst follows the stall.
    np.testing.assert_allclose(np.diff(began), gaps)
    found = timing.Timing.read(tmp_path).figures()
    wanted = {"late_steps": 1, "late_share": 0.05, "idle_share": 0.25, "first_step_s": 3}
    assert found == pytest.approx(wanted | {"weights_version": 0})


def test_a_slow_wake_up_is_made_up_for(monkeypatch):
    monkeypatch.setattr(clock, "time", fake := FakeTime())
    fake.sleep = lambda seconds: FakeTime.sleep(fake, seconds + 0.01)
    held = clock.Clock(20)
    for _ in range(101):
        with held.stepping():
            pass
    assert fake.now == pytest.approx(5.01)


def test_one_process_acts_from_the_clone_on_and_never_waits(local_ray, dock, tmp_path):
    log, out = tmp_path / "log", tmp_path / "run"
    given = on_clock(dock, log, steps=300, eval_episodes=1, choice_steps=0)
    algo = config_for(out, **given | {"report_every": 150}).build_algo()
    assert algo.train()["phase"] == "cloning"
    wait_until(lambda: steps_in(log) == 300)  # While the learner does nothing at all.
    found, seen = finish(algo), calls(log)
    assert (found["env_steps"], found["lost_steps"], found["status"]) == (300, 0, "finished")
    assert "".join(seen["call"]) == "o" + "s" * (300 + found["eval_steps"]) + "c"
    assert found["eval_steps"] and found["first_step_s"] > 0
    assert seen["pid"].nunique() == 1 and seen["pid"][0] != os.getpid()
    assert np.ptp(seen["time"][1:301]) > 0.9 * 299 / 200
    # Each iteration found 150 steps waiting, and made one round's updates.
    assert weights(out)["updates"] == 100
    assert pd.read_csv(out / "progress.csv")["steps_without_updates"].iloc[-1] == 200
    assert algo.learner.agent.replay.added == 300


def test_new_weights_reach_the_runner_and_evaluation_waits_for_an_episodes_end(
    local_ray, dock, tmp_path
):
    given = on_clock(dock, tmp_path / "log", steps=10**6, eval_episodes=1, eval_every=10**5)
    given |= {"initial_log_std": -5, "action_range": []}
    algo = config_for(out := tmp_path / "run", **given).build_algo()
    try:
        assert "evaluation" in algo.train()
        algo.train()
        algo.evaluate()
        before, version = len(stored_rows(out)), algo.schedule.version
        assert stored_rows(out)["end"][-1] == 1
        algo.learner.agent.actor.net.layers[-1][1].data[:, :2] = 100
        algo.schedule.hand_over()
        algo.schedule.runner.act()
        wait_until(lambda: len(stored_rows(out)) > before)
    finally:
        algo.stop()
    rows = stored_rows(out)
    assert (rows["action"][before:] == [2, 1]).all() and (rows["action"][:before, 0] < 2).all()
    assert summary(out)["weights_version"] == version + 1


def test_a_fault_costs_only_the_episode_under_way(local_ray, dock, tmp_path, caplog):
    log, out = tmp_path / "log", tmp_path / "run"
    faults = {"20": "raise", "90": "hang", "160": "die", "162": "raise"}
    given = on_clock(dock, log, faults=faults, steps=200, restarts=1, step_timeout=2)
    with pytest.raises(RunError, match="the motor is offline"):  # The last two come in a row.
        train(out, **given)
    for words in ("the motor is offline", "did not return in time", "ended by signal 9"):
        assert words in caplog.text
    found, rows = summary(out), stored_rows(out)
    assert (found["status"], found["env_steps"], found["lost_steps"]) == ("failed", 158, 4)
    assert not rows["step"][[19, 88, 157]].any()
    assert "".join(calls(log)["call"]).replace("s", "") == "ocoooc"


LEARNER = """
import sys, time
from pathlib import Path
from mrfil_ray.runs.folder import RunFolder
from mrfil_ray.runs.runner_process import RunnerProcess, Weights

runner, folder = RunnerProcess(time.monotonic()), RunFolder(Path(sys.argv[1]))
runner.attach(folder.plan(), folder)
runner.hand_over(Weights(1, None, 0, 0))
runner.act()
time.sleep(300)
"""


def test_killing_the_learner_closes_the_rig_and_loses_no_step(local_ray, dock, tmp_path):
    log, out = tmp_path / "log", tmp_path / "run"
    RunFolder(out).create(*prepare(on_clock(dock, log, steps=10**6)))
    with spawn(out, program=("-c", LEARNER)) as process:
        try:
            wait_until(lambda: steps_in(log) > 20)
        finally:
            process.kill()
    with locked(RunFolder(out)):  # It waits for the env runner.
        taken = steps_in(log)
        assert "".join(calls(log)["call"]) == "oco" + "s" * taken + "c"
    found = train(out, algo="sam-bc", resume=True, steps=taken + 20)
    assert (found["env_steps"], found["lost_steps"], steps_in(log)) == (taken + 20, 0, taken + 20)


def test_the_command_has_the_clone_act_before_ray_starts(dock, tmp_path):
    log, out, trace = tmp_path / "log", tmp_path / "run", tmp_path / "trace"
    npz.write(dock, file := tmp_path / "dock.npz")
    given = sets(on_clock(str(file), log, "bc", eval_episodes=1))
    status, output = run("train", "--out", out, *given, traced=shutil.which("strace") and trace)
    assert status == 0 and "first step after" in output
    assert calls(log)["pid"].nunique() == 1
    assert "Started a local Ray" not in (out / "ray.log").read_text()
    assert not trace.exists() or addresses(trace) <= {"127.0.0.1"}


def test_a_goal_that_is_reached_stops_the_rig(local_ray, dock, tmp_path):
    given = on_clock(dock, log := tmp_path / "log", steps=10**6, until_success=0.3, bc_updates=200)
    algo = config_for(tmp_path / "run", **given).build_algo()
    try:
        while not algo.train()["done"]:
            pass
        assert log.read_text().splitlines()[-1].startswith("c")
    finally:
        algo.stop()
    found = summary(tmp_path / "run")
    assert found["goal_reached"] and found["env_steps"] == steps_in(log)


def test_what_cannot_run_on_the_clock_is_refused(local_ray, dock, tmp_path):
    given = on_clock(dock, tmp_path / "log")
    with pytest.raises(UserError, match="has to take turns"):
        prepare(on_clock(dock, tmp_path / "log", "gail"))
    with pytest.raises(UserError, match="on_episode_end is not supported with control_hz"):
        config_for(tmp_path / "run", **given).callbacks(on_episode_end=print).build_algo()
    assert "".join(calls(tmp_path / "log")["call"]) == "oc"
