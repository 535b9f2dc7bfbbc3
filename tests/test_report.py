"""Results and the report, on made-up trials with known answers."""

import json

import matplotlib
import numpy as np
import pandas as pd
import pytest
import yaml
from helpers import mrfil

from mrfil_ray.agents.mrfil.settings import DIRECTED_DEFAULTS
from mrfil_ray.experiments import plots
from mrfil_ray.experiments.comparison import CLONES, compare
from mrfil_ray.experiments.labels import label, telling_settings
from mrfil_ray.experiments.results import SUCCESS, read_results
from mrfil_ray.experiments.tables import method_rows, verdict
from mrfil_ray.runs.outcomes import wilson


def trial(root, name, scores, status="finished", error=None, **settings):
    (folder := root / "trials" / name).mkdir(parents=True)
    config = {"format_version": 3, "algo": "mrfil", "task": "hopper", "seed": 0}
    (folder / "config.yaml").write_text(yaml.safe_dump(config | settings))
    if scores:
        curve = [
            {"env_steps": 1000 * i, "eval_return": s, "score": s} for i, s in enumerate(scores)
        ]
        summary = {
            "status": status,
            "error": error,
            "env_steps": curve[-1]["env_steps"],
            "score": scores[-1],
            "steps_to_expert": 2000 if scores[-1] > 0.9 else None,
            "bc_score": 0.25,
            "curve": curve,
            "variance": {"threshold": 2.0, "expert": [1, 2, 3], "learner": [2, 4, 9]},
        }
        (folder / "summary.json").write_text(json.dumps(summary))


@pytest.fixture
def sweep(tmp_path):
    for seed, end in enumerate([1.0, 0.5, 0.96]):
        trial(tmp_path, f"a{seed}", [0.2, 0.4, end], seed=seed)
    trial(tmp_path, "b0", [0.2, 0.3, 0.6], tau=100.0)
    trial(
        tmp_path, "b1", [0.2, 0.1], "failed", "=cmd()<script>alert(1)</script>", tau=100.0, seed=1
    )
    trial(tmp_path, "c", [], algo="sam")
    trial(tmp_path, "d", [0.1, 0.2], "running", task="<b>$x_$</b>")
    trial(tmp_path, "e", [])
    (tmp_path / "trials/e/config.yaml").write_text("{")
    return tmp_path


def texts(row):
    return {name: str(cell) for name, cell in row.items()}


def lines_of(ax):
    return {line.get_label(): list(line.get_ydata()) for line in ax.lines}


def seeds(root, ends, **settings):
    for seed, end in enumerate(ends):
        name = str(len(list(root.glob("trials/*"))))
        trial(root, name, [0.2, end], seed=seed, **settings)


def test_means_count_finished_trials_and_drop_none(sweep):
    rows = {row["Method"].text: texts(row) for row in method_rows(compare(read_results(sweep))[0])}
    columns = ["Finished", "Score", "Worst to best", "Steps to expert"]
    assert {method: [row[name] for name in columns] for method, row in rows.items()} == {
        "mrfil": ["3 of 3", "0.82 (0.13 to 1.51)", "0.50 to 1.00", "2,000"],  # 4.303 errors.
        "mrfil tau=100": ["1 of 2", "0.60", "", "not reached"],
        CLONES: ["3 of 3", "0.25 (0.25 to 0.25)", "0.25 to 0.25", ""],
        "sam": ["0 of 1", "", "", ""],
    }


def test_the_verdict_tells_a_clear_lead_from_one_that_seeds_explain(tmp_path, capfd):
    seeds(tmp_path, [0.95, 1.0, 1.05])
    seeds(tmp_path, [0.82, 0.92, 1.02], algo="sam")
    seeds(tmp_path, [0.4, 0.4, 0.4], algo="bc")
    seeds(tmp_path, [0.5], task="ant")
    seeds(tmp_path, [0.1, 0.1], task="reacher")
    hopper, reacher, ant = (texts(verdict(one)) for one in compare(read_results(tmp_path)))
    assert (hopper["Best method"], hopper["Next method"]) == ("mrfil", "sam")
    assert hopper["Lead over BC"] == "+0.60, clear (0.48 to 0.72)"
    assert hopper["Lead over it"] == "+0.08, not clear (-0.20 to 0.36)"
    assert hopper["First to expert level"] == "mrfil, sam (2,000 steps)"
    assert ant["Lead over BC"] == "+0.25, not clear (one seed)"
    assert (reacher["Best method"], reacher["Next method"]) == (CLONES, "mrfil")
    assert f"over BC: {hopper['Lead over BC']}" in mrfil(capfd, "report", tmp_path)[1]


def test_a_seed_that_was_run_again_counts_once(tmp_path):
    for episodes in (5, 10, 20):
        seeds(tmp_path, [1.0], eval_episodes=episodes)
    said = texts(verdict(*compare(read_results(tmp_path))))
    assert (said["Finished"], said["Lead over BC"]) == ("3 of 3", "+0.75, not clear (one seed)")


@pytest.mark.parametrize(
    ("change", "condition"),
    [
        ({"state_noise": 0.2, "sensor_noise": [0.1] * 17, "gamma": 0.9}, "hopper state_noise=0.2"),
        ({"demos": "a/few.npz", "demos_digest": "b" * 64}, "hopper demos=few.npz"),
        ({"demos_digest": "b" * 64}, "hopper demos_digest=bbbbbbbb"),
        ({"demo_episodes": 1, "differences": [[0, 1]]}, "hopper demo_episodes=1"),
        ({"env_args": {"port": 1, "mass": 2}}, "hopper mass=2"),
        ({"max_episode_steps": 50}, "hopper max_episode_steps=50"),
        ({"expert_return": 7.0}, "hopper expert_return=7"),
    ],
)
def test_other_data_or_another_environment_is_never_pooled(change, condition, tmp_path):
    usual = {"demos_digest": "a" * 64, "env_args": {"port": 1}, "expert_return": 9.0}
    seeds(tmp_path, [1.0], **usual)
    seeds(tmp_path, [0.5], **usual | change)
    results = read_results(tmp_path)
    assert results.labelled().loc[1, ["condition", "method"]].tolist() == [condition, "mrfil"]
    drawn = sorted(lines_of(ax)["mrfil"] for ax in plots.learning_curves(results).axes)
    assert drawn == [[0.2, 0.5], [0.2, 1.0]] and len(compare(results)) == 2


def test_a_name_holds_only_what_sets_a_method_apart(tmp_path):
    long = [64] * 20
    for settings in (
        {"sensor_noise": [], "threshold": None, "device": "cpu"},
        {"sensor_noise": None, "tau": 1.0},
        {"threshold": 0.5, "steps": 5000},
        {"tau": 0.0, "steps": 5000},
        {"tau": 0.0, "steps": 9000},
        {"hidden": [*long, 1]},
        {"hidden": [*long, 2]},
    ):
        seeds(tmp_path, [1.0], **settings)
    *names, one, other = read_results(tmp_path).labelled()["method"]
    budgets = ["mrfil tau=0 steps=5000", "mrfil tau=0 steps=9000"]
    assert names == ["mrfil", "mrfil", "mrfil threshold=0.5", *budgets]
    assert one != other and len(one) < 50


def test_curves_are_medians_on_a_log_axis_with_expert_and_bc(sweep):
    ax = plots.learning_curves(read_results(sweep)).axes[1]
    lines = lines_of(ax)
    assert ax.get_xscale() == "log"
    assert (lines["mrfil"], lines["expert"][0], lines["BC"][0]) == ([0.2, 0.4, 0.96], 1, 0.25)
    # One seed failed early, so the median ends there and the other goes on alone.
    assert lines["mrfil tau=100"] == [0.2, 0.2] and [0.3, 0.6] in lines.values()


def test_seeds_that_share_no_evaluation_are_drawn_singly(outcomes):
    """As when each ends at its goal, and is evaluated only then."""
    for seed in range(3):
        summary = json.loads((path := outcomes / f"trials/a{seed}/summary.json").read_text())
        end = summary["curve"][-1] | {"env_steps": 700 + seed}
        path.write_text(json.dumps(summary | {"curve": [end]}))
    lines = lines_of(*plots.success_curves(read_results(outcomes)).axes)
    assert lines["mrfil"] == [] and all([rate] in lines.values() for rate in (0.2, 0.5, 0.9))


@pytest.mark.filterwarnings("error:.*constrained_layout")
def test_of_many_long_named_methods_the_best_are_drawn_and_none_pooled(tmp_path):
    for i in range(12):
        seeds(tmp_path, [i / 20], tau=i + 2.0, hidden=[i] * 30, model_hidden=[i] * 30)
    with matplotlib.rc_context(plots.STYLE):
        figure = plots.learning_curves(results := read_results(tmp_path))
        figure.draw_without_rendering()
    (ax,) = figure.axes
    ends = sorted(line[-1] for name, line in lines_of(ax).items() if name.startswith("mrfil"))
    assert ends == [i / 20 for i in range(2, 12)]
    assert ax.get_position().height * figure.get_figheight() > 2
    dots = plots.sensitivity(results).axes[0].lines
    assert [(line.get_linestyle(), len(line.get_xdata())) for line in dots] == [("None", 12)]


def test_sensitivity_joins_only_trials_that_differ_in_nothing_else(tmp_path):
    seeds(tmp_path, [0.5, 0.6, 1.0])
    seeds(tmp_path, [0.3], tau=5.0)
    seeds(tmp_path, [0.0], reward="binary", steps=100)
    seeds(tmp_path, [0.1], tau=5.0, state_noise=0.2)
    axes = plots.sensitivity(read_results(tmp_path)).axes
    joined = {
        (ax.get_xlabel(), name): line
        for ax in axes
        for name, line in lines_of(ax).items()
        if not name.startswith("_")
    }
    assert joined == {("tau", "mrfil"): [0.6, 0.3], ("state_noise", "mrfil tau=5"): [0.3, 0.1]}


@pytest.fixture
def outcomes(tmp_path):
    """Three seeds that succeed in 2, 5 and 9 of 10 episodes, and a run with no outcome."""
    for seed, (successes, chosen) in enumerate([(2, "bc"), (5, 500), (9, 1000)]):
        trial(tmp_path, f"a{seed}", [0.2, 0.4], seed=seed, task="dock")
        summary = json.loads((path := tmp_path / f"trials/a{seed}/summary.json").read_text())
        for prefix, count in {"": successes, "bc_": 3, "chosen_": successes + 1}.items():
            summary[f"{prefix}success_rate"] = count / 10
            summary[f"{prefix}success_interval"] = wilson(count, 10)
        for point, count in zip(summary["curve"], (3, successes), strict=True):
            point |= {"success_rate": count / 10, "episodes": 10}
        health = "worsening" if chosen == "bc" else None
        path.write_text(json.dumps(summary | {"chosen": chosen, "health": health}))
    trial(tmp_path, "older", [0.2, 0.4])
    return tmp_path


def test_success_stands_in_the_tables_with_the_clones_and_the_chosen(outcomes, capfd):
    status, printed, _ = mrfil(capfd, "report", outcomes)
    page = (outcomes / "report.html").read_text()
    assert status == 0
    for text in ("0.53 (0.00 to 1.00)", "0.30 (0.19 to 0.48)", "0.63 (0.00 to 1.00)"):
        assert text in printed and text.replace(" (", " <small>").rstrip(")") in page
    cells = ("0.50 <small>0.24 to 0.76", ">0.20 to 0.90<", ">500<", ">BC</td>", "worsening")
    assert all(text in page for text in cells)
    table = pd.read_csv(outcomes / "results.csv", index_col="trial")
    assert table.loc["a2", SUCCESS].tolist() == pytest.approx([0.9, 0.596, 0.982], abs=1e-3)
    assert table["chosen"].tolist()[:3] == ["bc", "500", "1000"]
    assert table.loc["older", [*SUCCESS, "chosen"]].isna().all()


def test_one_runs_lead_in_success_is_as_sure_as_its_episodes(outcomes):
    said = verdict(*compare(read_results(outcomes / "trials/a2")))
    # Newcombe's interval for 9 of 10 against 3 of 10.
    assert str(said["Lead over BC"]) == "+0.60, clear (0.17 to 0.81, one seed)"


def test_success_has_curves_on_the_tasks_that_tell_it(outcomes):
    (ax,) = plots.success_curves(read_results(outcomes)).axes
    lines = lines_of(ax)
    assert (lines["mrfil"], lines["BC"][0]) == ([0.3, 0.5], 0.3) and [0.6] in lines.values()
    legend = [text.get_text() for text in ax.figure.legends[0].get_texts()]
    assert legend == ["mrfil", "chosen policy", "BC"]
    last_bar = ax.collections[-1].get_segments()[-1][:, 1]
    np.testing.assert_allclose(last_bar, [0.237, 0.763], atol=1e-3)


def test_the_page_stands_alone_and_text_stays_text(sweep, capfd):
    assert mrfil(capfd, "report", sweep)[0] == 0
    page = (sweep / "report.html").read_text()
    assert page.count("<svg") == 4 and "src=" not in page and 'href="http' not in page
    assert "<script" not in page and "<b>" not in page and "&lt;script&gt;" in page
    table = pd.read_csv(sweep / "results.csv", index_col="trial")
    assert table["status"].tolist() == [
        *["finished"] * 4,
        "failed",
        "waiting",
        "running",
        "unreadable",
    ]
    assert table.loc["b1", "error"].startswith("'=")


def test_one_run_even_unstarted_and_an_empty_folder(sweep, capfd):
    for name in ("a0", "c"):
        assert mrfil(capfd, "report", sweep / "trials" / name)[0] == 0
        assert pd.read_csv(sweep / "trials" / name / "results.csv")["trial"].tolist() == [name]
    status, _, error = mrfil(capfd, "report", sweep / "absent")
    assert status == 2 and "no run and no sweep" in error


def test_a_directed_tasks_own_defaults_are_no_part_of_a_label():
    arm = {"algo": "mrfil", "task": "push", "directed": True, **DIRECTED_DEFAULTS}
    arm |= {"bc_optimiser": "adam", "bc_lr": 0.01, "bc_weight_decay": 0.05}
    configs = {"gait": {"algo": "mrfil", "task": "hopper"}, "arm": arm}
    configs["busier"] = arm | {"updates_per_step": 1.0}
    labels = label({name: telling_settings(config) for name, config in configs.items()})
    methods = [str(method) for _, method in labels.values()]
    assert methods == ["mrfil", "mrfil", "mrfil updates_per_step=1"]
