"""What was stored under each released format version still opens whole."""

import shutil

import numpy as np
import pytest
from helpers import ROOT, config_for, finish, mean_return, mrfil, summary, weights

from mrfil_ray.demos import load_demos
from mrfil_ray.runs.folder import RunFolder
from mrfil_ray.runs.journal import read_rows


@pytest.mark.usefixtures("local_ray")
def test_version_1(tmp_path, capfd):
    shutil.unpack_archive(ROOT / "tests/stored/version-1.tar.xz", tmp_path, filter="data")
    out, before = tmp_path / "run", summary(tmp_path / "run")
    plan = RunFolder(out).plan()
    assert load_demos(tmp_path / "demos.npz").digest == plan.demos_digest
    assert mean_return(out, 3) == pytest.approx(before["final_return"], abs=1)
    rows = read_rows(out / "transitions", plan)
    assert (len(rows), rows["terminal"].sum()) == (100, before["falls"])

    algo = config_for(out, resume=True, steps=150).build_algo()
    for name, array in weights(out).items():
        np.testing.assert_array_equal(algo.learner.arrays()[name], array)
    assert finish(algo)["env_steps"] == 150
    assert mrfil(capfd, "report", out)[0] == 0
