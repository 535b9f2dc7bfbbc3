"""The commands of docs/rig.md run as they are written, but with few steps and small networks."""

import re
import runpy
import shlex
import sys

import pytest
import ray
from helpers import ROOT, mrfil, sets, summary, tiny

QUICKER = {
    r"--steps [1-9]\d*": "--steps 60",
    r"--episodes \d+": "--episodes 1",
    "control_hz=20": "control_hz=1000",
    "mrfil sweep": "mrfil sweep --dry-run",
}


@pytest.mark.filterwarnings("ignore:.*Overriding environment")
def test_the_day_with_a_rig(local_ray, tmp_path, monkeypatch, capfd):
    rig = (ROOT / "examples/gantry.py").read_text()
    (tmp_path / "gantry.py").write_text(rig.replace("homing_s=1.0", "homing_s=0.0"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(ray, "shutdown", lambda: None)  # Later tests share it.
    page, output = (ROOT / "docs/rig.md").read_text(), ""
    for language, text in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        if language == "yaml":
            (tmp_path / "tau.yaml").write_text(text)
        elif language == "python":
            exec(text, {})
        for line in text.replace("\\\n", "").splitlines() if language == "sh" else ():
            for slow, quick in QUICKER.items():
                line = re.sub(slow, quick, line)
            program, *words = shlex.split(line)
            if program == "python":
                monkeypatch.setattr(sys, "argv", words)
                runpy.run_path(words[0], run_name="__main__")
                continue
            if words[0] == "train":  # The reward-model actor is slow to start a third time.
                words += sets(tiny("sam-bc" if "runs/afternoon" in words else "mrfil"))
            status, out, error = mrfil(capfd, *words)
            assert status == 0, error
            output += out
    found = [summary(f"runs/{name}") for name in ("morning", "noon", "afternoon")]
    assert [(run["env_steps"], run["reused_steps"]) for run in found] == [
        (60, 0),
        (60, 60),
        (0, 120),
    ]
    assert found[2]["eval_steps"] == 0
    assert " late (" in output and "Reused steps    120" in output
