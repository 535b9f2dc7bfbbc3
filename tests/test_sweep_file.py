"""Sweep files, and sharing machines out, with no Ray running."""

import pytest
import yaml
from helpers import ROOT, mrfil

from mrfil_ray.agents.methods import resolve
from mrfil_ray.errors import UserError
from mrfil_ray.experiments.machines import Machine, share
from mrfil_ray.experiments.sweep import Sweep
from mrfil_ray.experiments.sweep_file import SweepOptions, read_sweep


def trials(tmp_path, text):
    (tmp_path / "s.yaml").write_text(text)
    return {trial.name: trial.given for trial in read_sweep(tmp_path / "s.yaml").trials}


def test_a_setting_goes_only_to_the_methods_that_have_it(tmp_path):
    found = trials(
        tmp_path,
        """\ufefftask: hopper
steps: 1e3
per_algo: {sam: {steps: 7}}
grid: {algo: [mrfil, sam, bc], threshold: [1e-3, 0.5]}
""",
    )
    assert list(found) == ["mrfil,threshold=0.001", "mrfil,threshold=0.5", "sam", "bc"]
    assert [resolve(given).steps for given in found.values()] == [1000, 1000, 7, 0]


def test_sampled_points_are_in_range_repeatable_and_crossed_with_the_grid(tmp_path):
    text = "task: ant\nsamples: 20\ngrid: {seed: [0, 1]}\nsample:\n  tau: {loguniform: [0.1, 10]}\n"
    found = trials(tmp_path, text + "  hidden: {choice: [[8], [4, 4]]}\n")
    taus = {given["tau"] for given in found.values()}
    assert (len(found), len(taus)) == (40, 20) and 0.1 <= min(taus) < 0.5 < 2 < max(taus) <= 10
    assert {str(given["hidden"]) for given in found.values()} == {"[8]", "[4, 4]"}
    assert {given["tau"] for given in trials(tmp_path, text).values()} == taus


def test_names_are_safe_as_folders_and_distinct(tmp_path):
    names = trials(tmp_path, "grid: {env: ['../a/b', '../a b', '$(x)']}")
    assert len(names) == 3 and not any(set(name) & set("/$( ") for name in names)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "key: value"),
        ("task: [", "not valid YAML"),
        ("task: hopper\ntask: ant", "'task' is given twice"),
        ("task: hopper\ngird: {seed: [0]}", "Did you mean 'grid'"),
        ("task: hopper\ngrid: {sead: [0]}", "Did you mean 'seed'"),
        ("task: hopper\ngrid: {seed: 3}", "grid.seed cannot be 3"),
        ("task: hopper\ngrid: {tau: [1, -1]}", "trial tau=-1: tau cannot be -1"),
        ("task: hopper\nseed: 1\ngrid: {seed: [2]}", "both set and swept"),
        ("task: hopper\nn_step: 2", "not of mrfil"),
        ("task: hopper\nsample: {tau: {uniform: [2, 1]}}", "bounds must rise"),
        ("task: hopper\neval_every: 0\nearly_stopping: {}", "turned off"),
        ("task: hopper\ninclude: [../secrets]", "below the current folder"),
        ("grid: {task: [hopper, hoper]}", "Unknown task"),
        (f"grid: {{seed: {list(range(101))}, tau: {list(range(100))}}}", "10,100 trials"),
        ("env_args: &a {x: *a}", "more than the limit"),
        ("task: !!python/name:os.system", "not valid YAML"),
    ],
)
def test_a_bad_file_is_refused_before_anything_starts(text, message, tmp_path, capfd):
    (tmp_path / "s.yaml").write_text(text)
    status, _, error = mrfil(capfd, "sweep", tmp_path / "s.yaml", "--out", tmp_path / "out")
    assert status == 2 and message in error and "s.yaml" in error
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("path", sorted(ROOT.glob("tune_configs/*.yaml")), ids=lambda p: p.stem)
def test_shipped_sweeps_are_valid(path):
    plans = Sweep(read_sweep(path)).plans
    assert len(plans) > 1
    if path.stem == "paper":
        assert len(plans) == 80 and all(plan.recipe.noise for plan in plans.values())


def test_dry_run_lists_trials_and_writes_nothing(tmp_path, capfd):
    file = ROOT / "tune_configs/thresholds.yaml"
    status, out, _ = mrfil(capfd, "sweep", file, "--dry-run", "--out", tmp_path / "out")
    assert status == 0 and "seed=4,threshold_quantile=0.99" in out
    assert "20 trials: 500,000 steps" in out and not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("settings", "options", "count", "machines", "wanted"),
    [
        ({}, {}, 80, [(2, 0)], {"CPU": 1}),
        ({"threads": 8}, {"trials_per_gpu": 2}, 80, [(2, 0)], {"CPU": 2}),
        ({}, {}, 80, [(8, 2), (8, 2)], {"CPU": 1, "GPU": 0.25}),
        ({}, {}, 4, [(8, 2), (8, 2)], {"CPU": 1, "GPU": 1}),
        ({}, {}, 80, [(64, 2), (64, 2)], {"CPU": 1, "GPU": 0.125}),
        ({"device": "cpu"}, {}, 80, [(8, 2)], {"CPU": 1}),
        ({}, {}, 80, [(0, 2), (4, 0)], {"CPU": 1}),
    ],
)
def test_a_trials_share(settings, options, count, machines, wanted):
    found = [Machine(*machine) for machine in machines]
    assert share(resolve(settings), SweepOptions(**options), count, found) == wanted


def test_a_gpu_that_cannot_come_is_refused():
    with pytest.raises(UserError, match="no machine has a GPU"):
        share(resolve({"device": "cuda"}), SweepOptions(), 1, [Machine(2, 0)])


def test_cluster_yaml_is_valid_for_rays_launcher():
    from ray.autoscaler._private.util import prepare_config, validate_config

    config = prepare_config(yaml.safe_load((ROOT / "cluster.yaml").read_text()))
    validate_config(config)
    assert [kind["min_workers"] for kind in config["available_node_types"].values()] == [1]
    assert all((ROOT / source).exists() for source in config["file_mounts"].values())
