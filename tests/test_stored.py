"""What was stored under each released format version still opens whole."""

import shutil

import numpy as np
import pytest
from helpers import ROOT, config_for, finish, mean_return, summary, weights

from mrfil_ray.data import load_demos
from mrfil_ray.runs.folder import RunFolder
from mrfil_ray.runs.journal import read_rows

pytestmark = pytest.mark.usefixtures("local_ray")


def unpack(name, folder):
    shutil.unpack_archive(ROOT / f"tests/stored/{name}.tar.xz", folder, filter="data")


def resume_whole(out, algo, steps):
    """Every stored array is in the learner, and the run goes on to `steps`."""
    stored = weights(out)
    resumed = config_for(out, algo, resume=True, steps=steps).build_algo()
    arrays = resumed.learner.arrays()
    if "imagined.rows" in stored:
        value = arrays.get("imagined.reward", arrays.get("imagined.bonus"))
        obs, action, next_obs, terminal = (
            arrays[f"imagined.{name}"] for name in ("obs", "action", "next_obs", "terminal")
        )
        arrays["imagined.rows"] = np.column_stack([obs, action, value, next_obs, terminal])
    held = {array.tobytes() for array in arrays.values()}
    assert [name for name, array in stored.items() if array.tobytes() not in held] == []
    for old, new in {"policy": "exported_actor", "target": "target_critic"}.items():
        for name in (name for name in arrays if name.startswith(f"{new}.")):
            np.testing.assert_array_equal(arrays[name], stored[name.replace(new, old)])
    assert finish(resumed)["env_steps"] == steps


def test_version_3(tmp_path):
    unpack("version-3", tmp_path)
    out, before = tmp_path / "run", summary(tmp_path / "run")
    plan = RunFolder(out).plan()
    assert load_demos(tmp_path / "demos.npz").digest == plan.demos_digest
    assert mean_return(out, 3) == pytest.approx(before["final_return"], abs=1)
    rows = read_rows(out / "transitions", plan)
    assert (len(rows), rows["terminal"].sum()) == (100, before["falls"])
    resume_whole(out, "mrfil", 150)


@pytest.mark.parametrize(
    "algo", ["mrfil-paper", "bc", "sac", "sam-bc", "gail", "dagger", "fail", "mobile"]
)
def test_version_3_of_the_other_methods(algo, tmp_path):
    unpack("version-3-methods", tmp_path)
    resume_whole(tmp_path / algo, algo, 0 if algo == "bc" else 120)
