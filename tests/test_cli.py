"""The command line, as a user calls it."""

import json
import re
import shutil
import signal
import time

import numpy as np
import pandas as pd
import pytest
import yaml
from helpers import (
    DOCK,
    ROOT,
    ROPE,
    TINY,
    addresses,
    mean_return,
    mrfil,
    run,
    sets,
    spawn,
    summary,
    tiny,
    train,
    weights,
)

from mrfil_ray.data import load_demos
from mrfil_ray.experiments.reference import reference
from mrfil_ray.runs.plan import prepare


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "Nothing to train on"),
        ("--task hoper", "Did you mean 'hopper'"),
        ("--task hopper --env Ant-v5", "not both"),
        ("--task hopper --algo mrfl", "Did you mean 'mrfil'"),
        ("--task hopper --set tua=1", "Did you mean 'tau'"),
        ("--task hopper --set tau", "KEY=VALUE"),
        ("--task hopper --set tau=-1", "tau cannot be -1"),
        ("--task hopper --set tau=.nan", "tau cannot be nan"),
        ("--task hopper --set n_step=2", "setting of sam, sam-bc, not of mrfil"),
        ("--task hopper --set seed=1 --seed 2", "given twice"),
        ("--task hopper --steps -5", "steps cannot be -5"),
        ("--task hopper --env-arg colour=red", "unexpected keyword argument 'colour'"),
        ("--task hopper --demo-episodes 9", "only 4"),
        ("--task hopper --algo dagger", "--expert"),
        ("--task hopper --algo fail", "needs 50,050,000 steps for a horizon of 1000"),
        ("--task ant --algo fail", "unthinned"),
        ("--env Hopper-v5", "--demos"),
        ("--env Hopper-v5 --demos absent.npz", "No demonstrations at 'absent.npz'"),
        ("--env Hoper-v5 --demos DEMOS", "Cannot make the environment 'Hoper-v5'"),
        ("--env absent:Arm-v0 --demos DEMOS", "No module named 'absent'"),
        ("--env Hopper-v5 --demos DEMOS", "3 observation columns, but the environment has 11"),
        ("--env toy:Spaces-v0 --env-arg kind=unbounded --demos DEMOS", "unbounded"),
        ("--env toy:Spaces-v0 --env-arg kind=image --demos DEMOS", "An image must be uint8"),
        (f"--env {ROPE} --demos SEEN", "observations alone: sam, gail, fail, mobile"),
        ("--resume", "no run to resume"),
    ],
)
def test_a_mistake_gets_one_message(arguments, message, rope, rope_file, tmp_path, capfd):
    seen = tmp_path / "seen.npz"
    np.savez(seen, observations=rope.observations, timeouts=rope.timeouts)
    words = [{"DEMOS": rope_file, "SEEN": seen}.get(word, word) for word in arguments.split()]
    status, out, error = mrfil(capfd, "train", "--out", tmp_path / "run", *words)
    assert (status, out, error.count("\n")) == (2, "", 1)
    assert message in error
    assert not (tmp_path / "run").exists()


def test_record_inspect_and_convert(tmp_path, capfd):
    file = tmp_path / "dock.npz"
    record = ["demos", "record", "--expert", "toy:dock", "--env", DOCK, "--episodes", 3]
    assert mrfil(capfd, *record, "--out", file)[0] == 0
    before = file.read_bytes()
    assert mrfil(capfd, *record, "--out", file, "--seed", 1)[0] == 2
    assert file.read_bytes() == before
    facts = json.loads(mrfil(capfd, "demos", "inspect", file, "--env", DOCK, "--json")[1])
    assert [facts[k] for k in ("episodes", "terminated", "truncated", "mean_return")] == [
        3,
        3,
        0,
        1,
    ]
    assert facts["transitions"] == len(np.load(file)["actions"])
    status, out, error = mrfil(capfd, "demos", "inspect", file, "--env", ROPE)
    assert status == 2 and "termination 3" in out and "2 observation columns" in error

    assert mrfil(capfd, "demos", "convert", file, tmp_path / "2.npz", "--demo-episodes", 2)[0] == 0
    assert load_demos(tmp_path / "2.npz").digest == load_demos(file).first(2).digest
    noise = ["--set", "state_noise=0.5", "--set", "state_noise_scale=absolute"]
    assert mrfil(capfd, *record, *noise, "--out", tmp_path / "noisy.npz")[0] == 0
    noisy = load_demos(tmp_path / "noisy.npz")
    jumps = noisy.next_observations - noisy.observations - 0.1 * noisy.actions
    assert jumps.std() == pytest.approx(0.5 * 2**0.5, rel=0.2)


def test_a_run_gets_the_noise_that_its_demonstrations_were_recorded_under(tmp_path, capfd):
    record = ["demos", "record", "--expert", "toy:walk", "--env", ROPE, "--out"]
    assert mrfil(capfd, *record, tmp_path / "clean.npz")[0] == 0
    assert mrfil(capfd, *record, tmp_path / "noisy.npz", "--set", "state_noise=1")[0] == 0
    for name in ("a", "b"):
        convert = ["demos", "convert", tmp_path / "noisy.npz", tmp_path / "parts" / f"{name}.npz"]
        assert mrfil(capfd, *convert, "--keep-one-in", 2)[0] == 0
    plan, _ = prepare({"env": ROPE, "demos": tmp_path / "parts", "state_noise": 1})
    wanted = load_demos(tmp_path / "clean.npz").observations.std(0)
    np.testing.assert_allclose(plan.recipe.noise, wanted, rtol=1e-4)


def test_a_recording_that_fails_keeps_its_whole_episodes(tmp_path, capfd):
    record = ["demos", "record", "--expert", "toy:walk", "--env", ROPE, "--out", tmp_path / "d.npz"]
    status, _, error = mrfil(capfd, *record, "--env-arg", "raise_at=250")
    assert status == 1 and "the motor is offline" in error
    assert load_demos(tmp_path / "d.npz").lengths.tolist() == [100, 100]


def test_evaluate_and_record_from_a_run(local_ray, tmp_path, capfd):
    out = tmp_path / "run"
    result = train(out, algo="bc", task="reacher", initial_log_std=-3)
    found = json.loads(mrfil(capfd, "evaluate", out, "--json")[1])
    assert (found["mean_return"], found["score"]) == (result["final_return"], result["score"])
    assert found["score"] == pytest.approx((np.mean(found["returns"]) + 43.7) / 40.3)
    assert found["score"] > 0.9
    shutil.copy(out / "policy.onnx", tmp_path)
    assert mrfil(capfd, "evaluate", tmp_path / "policy.onnx")[0] == 2
    alone = mrfil(capfd, "evaluate", tmp_path / "policy.onnx", "--env", "Reacher-v5", "--json")[1]
    assert json.loads(alone) == found | {"score": None}

    for name, more in (("mode", []), ("sampled", ["--sample"])):
        mrfil(
            capfd,
            "demos",
            "record",
            "--expert",
            out,
            "--episodes",
            100,
            "--out",
            tmp_path / f"{name}.npz",
            *more,
        )
    mode, sampled = (load_demos(tmp_path / f"{name}.npz") for name in ("mode", "sampled"))
    noise = (sampled.actions - mode.actions)[mode.starts]
    assert noise.std() == pytest.approx(np.exp(-3), rel=0.3)


@pytest.mark.parametrize("name", ["v.mp4", "v.gif"])
def test_a_video_has_the_first_episodes_frames(name, tmp_path, capfd):
    import imageio_ffmpeg

    given = ["evaluate", "toy:walk", "--env", ROPE, "--episodes", 2, "--video", tmp_path / name]
    assert mrfil(capfd, *given)[0] == 0
    assert imageio_ffmpeg.count_frames_and_secs(tmp_path / name)[0] == 100


def test_kill_resume_and_ctrl_c(rope_file, tmp_path, capfd):
    out, ledger = tmp_path / "run", tmp_path / "ledger"
    given = ["train", "--env", ROPE, "--demos", rope_file, "--out", out, "--eval-episodes", 0]
    given += ["--env-arg", f"ledger={ledger}", "--env-arg", "kill_at=233"]
    given += sets(tiny(full_effort_steps=0, updates_per_step=1))
    assert run(*given, "--steps", 300)[0] == -signal.SIGKILL
    assert ledger.read_text().count("s") == 230

    before = (out / "config.yaml").read_bytes()
    for more, message in [([], "--resume"), (["--resume", "--seed", 1], "seed=0, not 1")]:
        status, _, error = mrfil(capfd, *given, *more)
        assert status == 2 and message in error
    assert "229 steps already" in mrfil(capfd, *given, "--resume", "--steps", 100)[2]
    assert (out / "config.yaml").read_bytes() == before

    process = spawn(*given, "--resume", "--steps", 100_000)
    while process.poll() is None and ledger.stat().st_size < 600:
        time.sleep(0.05)
    process.send_signal(signal.SIGINT)
    output = process.communicate()[0]
    assert process.returncode == 130 and "--resume" in output
    assert "Traceback" not in output and "INFO" not in output
    found = summary(out)
    assert (found["status"], found["lost_steps"], found["score"]) == ("stopped", 1, None)
    assert ledger.read_text().endswith("c")
    assert ledger.read_text().count("s") == found["env_steps"] + 1
    assert 0 <= found["env_steps"] - (weights(out)["updates"] - TINY["mbsr_updates"]) < 50
    assert mean_return(out / "policy.onnx", 1, env=ROPE) > 0


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_a_run_writes_its_folder_and_stays_on_loopback(rope_file, tmp_path):
    out, trace = tmp_path / "run", tmp_path / "trace"
    given = ["--env", ROPE, "--demos", rope_file, "--out", out, *sets(tiny(steps=100))]
    status, output = run("train", *given, traced=trace)
    assert status == 0
    assert "100 steps to learn and at most 1,500 to evaluate" in output
    assert "BC alone" in output and "Demonstrations  return 100.0" in output
    assert addresses(trace) == {"127.0.0.1"}
    config = yaml.safe_load((out / "config.yaml").read_text())
    assert (config["format_version"], config["demos_digest"]) == (4, load_demos(rope_file).digest)
    phases = pd.read_csv(out / "progress.csv")["phase"].unique().tolist()
    assert phases == ["cloning", "dynamics", "reward", "mbsr", "online"]
    assert list(out.glob("events.*")) and summary(out)["corollary"]["bound"] > 0


def test_the_reference_page_is_current():
    assert (ROOT / "docs/settings.md").read_text() == reference(), (
        "mrfil settings > docs/settings.md"
    )


def test_links_in_the_docs_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]:
        for target in re.findall(r"\]\(([^)#:]+)[#)]", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
