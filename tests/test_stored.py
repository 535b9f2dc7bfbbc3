"""What was stored under each released format version still opens whole."""

import shutil

import numpy as np
import pytest
import torch
from helpers import (
    ROOT,
    assert_same_arrays,
    config_for,
    finish,
    mean_return,
    mrfil,
    summary,
    weights,
)

from mrfil_ray.data import load_demos
from mrfil_ray.runs.folder import FORMAT_VERSION, RunFolder
from mrfil_ray.runs.journal import read_rows

pytestmark = pytest.mark.usefixtures("local_ray")


def reopened(version, tmp_path):
    """The stored run, once its demonstrations, policy and steps have been found whole."""
    shutil.unpack_archive(ROOT / f"tests/stored/version-{version}.tar.xz", tmp_path, filter="data")
    out, before = tmp_path / "run", summary(tmp_path / "run")
    plan = RunFolder(out).plan()
    assert load_demos(tmp_path / "demos.npz").digest == plan.demos_digest
    assert mean_return(out, 3) == pytest.approx(before["final_return"], abs=1)
    rows = read_rows(out / "transitions", plan)
    assert (len(rows), rows["terminal"].sum()) == (100, before["falls"])
    return out, config_for(out, resume=True, steps=150).build_algo()


@pytest.mark.parametrize(("version", "bc_hold"), [(2, 0), (3, 6)])
def test_later_versions_keep_every_array(version, bc_hold, tmp_path):
    out, algo = reopened(version, tmp_path)
    assert_same_arrays(algo.learner.arrays(), weights(out))
    assert algo.settings.bc_hold == bc_hold
    assert finish(algo)["env_steps"] == 150
    assert RunFolder(out).plan().settings.bc_hold == bc_hold


def test_version_1(tmp_path, capfd):
    out, algo = reopened(1, tmp_path)
    agent, stored = algo.learner.agent, weights(out)
    assert (agent.settings.actor_optimiser, agent.settings.gamma) == ("adam", 0.97)
    for name, array in stored.items():
        if not name.startswith(("m0.", "imagined.rows")):
            np.testing.assert_array_equal(algo.learner.arrays()[name], array)
    added = int(stored["imagined.added"])
    newest = stored["imagined.rows"][added - 2000 : added]
    np.testing.assert_array_equal(agent.imagined.newest(2000).rows(), newest)

    s, a, *_ = agent.real.newest(100)
    first, bias, last, offset = (torch.tensor(stored[f"m0.net.weights.{i}"]) for i in range(4))
    old = torch.nn.functional.silu(torch.cat([s, a], 1) @ first + bias) @ last + offset
    torch.testing.assert_close(torch.column_stack([agent.m0.change(s, a), agent.m0(s, a)[1]]), old)

    assert finish(algo)["env_steps"] == 150
    assert RunFolder(out).config()["format_version"] == FORMAT_VERSION
    assert finish(config_for(out, resume=True, steps=200).build_algo())["env_steps"] == 200
    assert mrfil(capfd, "report", out)[0] == 0
