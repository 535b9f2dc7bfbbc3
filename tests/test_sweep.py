"""Sweeps on Ray Tune, through the command line."""

import itertools
import json
import math
import os
import shutil
import signal
import threading
import time

import pandas as pd
import psutil
import pytest
import yaml
from helpers import ROOT, ROPE, addresses, mrfil, run, spawn, summary, tiny
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from mrfil_ray.agents.methods import resolve
from mrfil_ray.cli.sweep_display import board_table
from mrfil_ray.errors import UserError
from mrfil_ray.experiments import lease
from mrfil_ray.experiments.machines import Machine, share
from mrfil_ray.experiments.storage import Storage
from mrfil_ray.experiments.sweep import TUNE_ENV, Sweep, claimed
from mrfil_ray.experiments.sweep_file import SweepOptions, read_sweep
from mrfil_ray.experiments.trial import merit
from mrfil_ray.tasks import tasks


def sweep_file(folder, rope_file, algo="mrfil", **settings):
    shutil.copy(rope_file, folder / "rope.npz")
    base = tiny(algo, env=ROPE, demos="rope.npz", steps=200, eval_every=100, eval_episodes=1)
    (folder / "sweep.yaml").write_text(yaml.safe_dump(base | settings))
    return folder / "sweep.yaml"


@pytest.fixture
def sweep(local_ray, capfd, monkeypatch):
    """The command in this process, on a Ray that is up already."""
    monkeypatch.setattr(Sweep, "close", lambda sweep: None)
    for name, value in TUNE_ENV.items():  # So that they are unset afterwards.
        monkeypatch.setenv(name, value)

    def command(*arguments):
        status, *printed = mrfil(capfd, "sweep", *arguments)
        return status, "".join(printed)

    return command


def results(out):
    return pd.read_csv(out / "results.csv", index_col="trial")


def test_thresholds_share_an_ensemble_and_a_killed_trial_is_retried(rope_file, tmp_path, sweep):
    ledger, out = tmp_path / "ledger", tmp_path / "out"
    args = {"ledger": str(ledger), "kill_at": 150}
    given = {"env_args": args, "max_concurrent": 1, "eval_every": 0}
    file = sweep_file(tmp_path, rope_file, grid={"threshold_quantile": [0.1, 0.9]}, **given)
    trace = tmp_path / "trace" if shutil.which("strace") else None
    status, output = run("sweep", file, "--out", out, traced=trace)
    assert status == 0, output
    assert "tensorboard --logdir" in output and "Ray dashboard   http://127.0.0.1" in output
    assert not trace or addresses(trace) == {"127.0.0.1"}
    table = results(out)
    assert (table["status"] == "finished").all() and (table["env_steps"] == 200).all()
    assert table["lost_steps"].sum() == 1
    counted = table[["env_steps", "eval_steps", "lost_steps"]].sum().sum()
    assert ledger.read_text().count("s") == counted
    assert len(list(out.glob("demonstrations/*/clone-*.json"))) == table["bc_return"].nunique() == 1
    assert "ooo" not in ledger.read_text().replace("s", "")
    assert len(list(out.glob("demonstrations/*/ensemble-*.npz"))) == 1
    low, high = (summary(trial)["variance"] for trial in sorted(out.glob("trials/*")))
    assert low["expert"] == high["expert"] and low["threshold"] < high["threshold"]
    events = EventAccumulator(str(next(out.glob("trials/*")))).Reload()
    assert "1_result/eval_return" in events.Tags()["scalars"] and len(events.Tags()["scalars"]) < 30
    assert "_hparams_/session_start_info" in events.PluginTagToContent("hparams")
    status, output = sweep(file, "--out", out)
    assert status == 2 and "--resume" in output


def test_a_killed_driver_resumes_and_a_failed_trial_is_shown(rope_file, tmp_path, sweep):
    """On storage behind a URI, where trials work on local copies."""
    ledger, out = tmp_path / "ledger", tmp_path / "out"
    grid = {"env_args": [{"ledger": str(ledger)}, {"nan_at": 120}]}
    file = sweep_file(tmp_path, rope_file, "sam", grid=grid, steps=1000, eval_episodes=0)
    driver = spawn("sweep", file, "--out", f"file://{out}")
    while driver.poll() is None and (not ledger.exists() or ledger.stat().st_size < 200):
        time.sleep(0.05)
    driver.send_signal(signal.SIGKILL)
    driver.communicate()
    status, output = sweep(file, "--out", f"file://{out}", "--resume")
    assert status == 1 and "NaN" in output
    good, bad = results(out).sort_values("status", ascending=False).to_dict("records")
    assert (good["status"], good["env_steps"], bad["status"]) == ("finished", 1000, "failed")
    assert 1000 <= ledger.read_text().count("s") <= 1000 + good["lost_steps"] <= 1050
    assert "NaN or infinite observation" in (out / "report.html").read_text()


def test_a_sweep_that_loses_its_output_and_is_terminated_saves_and_closes(rope_file, tmp_path):
    """In the middle of a long iteration. A closing terminal signals Ray's processes too."""
    ledger, out = tmp_path / "ledger", tmp_path / "out"
    given = {"env_args": {"ledger": str(ledger)}, "steps": 10**6, "report_every": 10**6}
    file = sweep_file(tmp_path, rope_file, "sam", eval_episodes=0, **given)
    driver = spawn("sweep", file, "--out", out, start_new_session=True)
    try:
        while driver.poll() is None and (not ledger.exists() or ledger.stat().st_size < 200):
            time.sleep(0.05)
        started = psutil.Process(driver.pid).children(recursive=True)
        driver.stdout.close()
        for number in (signal.SIGHUP, signal.SIGTERM):
            os.killpg(driver.pid, number)
        assert driver.wait(60) == 130
    finally:
        driver.kill()
    found, steps = summary(out / "trials/trial"), ledger.read_text().count("s")
    assert (found["status"], found["env_steps"], found["lost_steps"]) == ("stopped", steps, 0)
    assert ledger.read_text().endswith("sc") and list(out.glob("trials/*/checkpoints/*"))
    assert results(out)["status"].tolist() == ["stopped"]
    left = psutil.wait_procs(started, timeout=1)[1]
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in left)


@pytest.mark.parametrize(("goal", "status"), [(0.8, "finished"), (0.9, "waiting")])
def test_a_trial_that_reached_its_goal_is_done_unless_that_rises(goal, status, rope_file, tmp_path):
    def opened(goal):
        sweep = Sweep(read_sweep(sweep_file(tmp_path, rope_file, "sam", until_success=goal)))
        sweep.open(Storage(str(tmp_path / "out")))
        return sweep.board

    assert opened(0.8)["trial"]["status"] == "waiting"
    ended = {"status": "finished", "env_steps": 100, "goal_reached": True}
    ended |= {"success_rate": 1.0, "success_interval": [0.72, 1.0]}
    (tmp_path / "out/trials/trial/summary.json").write_text(json.dumps(ended))
    cells = {column.header: next(column.cells) for column in board_table(opened(goal), 1).columns}
    assert (cells["Status"], cells["Success"]) == (status, "1.00 (0.72 to 1.00)")


def test_early_stopping_ranks_by_success_and_then_by_return():
    rising = [(math.nan, -5), (math.nan, 3), (0, 1e6), (0.02, -1e6), (0.02, 0), (0.5, math.nan)]
    merits = [merit({"success_rate": s, "score": math.nan, "eval_return": r}) for s, r in rising]
    assert merits == sorted(set(merits))


def test_early_stopping_ends_the_worse_trial(rope_file, tmp_path, sweep):
    given = {"early_stopping": {"grace_steps": 100}, "max_concurrent": 1, "steps": 400}
    file = sweep_file(tmp_path, rope_file, "sam", grid={"env_args": [{}, {"sign": -1}]}, **given)
    status, output = sweep(file, "--out", tmp_path / "out")
    assert status == 0, output
    table = results(tmp_path / "out").sort_values("env_steps")
    assert table[["status", "env_steps"]].to_numpy().tolist() == [
        ["stopped early", 100],
        ["finished", 400],
    ]


def test_trials_share_gpus_and_fill_a_machine_that_has_none(rope_file, tmp_path):
    given = {"env": "gathering:Rope-v0", "env_args": {"folder": str(tmp_path), "count": 4}}
    given |= {"grid": {"seed": list(range(4))}, "steps": 50, "eval_episodes": 0}
    file = sweep_file(tmp_path, rope_file, "sam", **given)
    shutil.copy(ROOT / "tests/cluster/gathering.py", tmp_path)
    status, output = run(
        "sweep", file, "--out", tmp_path / "out", program=["-m", "cluster.two_nodes"]
    )
    assert status == 0, output
    places = [tuple(json.loads(path.read_text())) for path in tmp_path.glob("*.place")]
    assert sorted(map(len, places)) == [1, 2, 2, 2]
    assert len(set(places)) == 3 and len({node for node, *_ in places}) == 2


@pytest.mark.parametrize(
    ("device", "options", "count", "found", "with_gpu"),
    [
        ("auto", {}, 70, [(64, 1)], [*range(8), *range(64, 70)]),
        ("auto", {}, 10, [(4, 1), (4, 0)], [0, 1, 2, 3, 8, 9]),
        ("auto", {"trials_per_gpu": 1}, 4, [(4, 2)], [0, 1]),
        ("auto", {"max_concurrent": 2}, 20, [(64, 1)], range(20)),
        ("auto", {}, 20, [(8, 2), (8, 2)], range(20)),
        ("cuda", {}, 20, [(64, 1), (8, 0)], range(20)),
    ],
)
def test_trials_that_the_gpus_have_no_room_for_take_cpus(device, options, count, found, with_gpu):
    given = resolve({"device": device}), SweepOptions(**options), count
    shares = [share(*given, [Machine(*has) for has in found], place) for place in range(count)]
    assert [place for place, own in enumerate(shares) if "GPU" in own] == list(with_gpu)


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    """Opens one URI as another driver would."""
    monkeypatch.setattr(lease, "RENEW_S", 0.02)
    copies = (tmp_path / f"copy-{i}" for i in itertools.count())
    return lambda: Storage(f"file://{tmp_path}/bucket", next(copies))


def test_a_second_driver_on_one_uri_is_refused_until_the_first_has_left(bucket):
    lost = threading.Event()
    with claimed(bucket(), False, lost.set):
        for _ in range(2):
            second = claimed(bucket(), True, lost.set)
            with pytest.raises(UserError, match="Another sweep is running"), second:
                pass
    with claimed(bucket(), False, lost.set):
        assert len(bucket().listing()) == 1
    assert not bucket().listing() and not lost.is_set()


def test_a_driver_that_was_taken_for_dead_is_told_to_stop(bucket, monkeypatch):
    lost, awake, stalled = threading.Event(), threading.Event(), bucket()
    monkeypatch.setattr(lease, "EXPIRE_S", 0.1)
    monkeypatch.setattr(stalled, "read", lambda name: awake.wait(60) and bucket().read(name))
    with claimed(stalled, False, lost.set), claimed(bucket(), True, lambda: None):
        awake.set()
        assert lost.wait(60)


@pytest.mark.parametrize("path", sorted(ROOT.glob("tune_configs/*.yaml")), ids=lambda p: p.stem)
def test_a_shipped_sweep_is_documented_and_names_real_tasks_and_settings(path):
    """This much needs no environment, and so no extra."""
    assert f"`{path.name}`" in (ROOT / "docs/sweeps.md").read_text()
    trials = read_sweep(path).trials
    assert len(trials) > 1 and all(resolve(trial.given).task in tasks() for trial in trials)


def test_pushing_sends_changes_and_deletions(tmp_path):
    storage = Storage(f"file://{tmp_path}/remote", tmp_path / "local")
    (tmp_path / "local/run").mkdir(parents=True)
    for name in ("old", "kept"):
        (tmp_path / "local/run" / name).write_text(name)
    storage.push()
    (tmp_path / "local/run/old").unlink()
    (tmp_path / "local/run/kept").write_text("longer now")
    storage.push()
    assert (storage.listing(), storage.read("run/kept")) == (["run/kept"], b"longer now")
