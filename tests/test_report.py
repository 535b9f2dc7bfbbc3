"""Results and the report, on made-up trials with known answers."""

import json

import numpy as np
import pandas as pd
import pytest
import yaml
from helpers import mrfil

from mrfil_ray.experiments import plots
from mrfil_ray.experiments.results import SUCCESS, comparison, read_results
from mrfil_ray.runs.outcomes import wilson


def trial(root, name, scores, status="finished", error=None, **settings):
    (folder := root / "trials" / name).mkdir(parents=True)
    config = {"format_version": 3, "algo": "mrfil", "task": "hopper", "seed": 0, "tau": 1.0}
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
    trial(tmp_path, "c", [], algo="sam", tau=0.0)
    trial(tmp_path, "d", [0.1, 0.2], "running", task="<b>$x_$</b>")
    trial(tmp_path, "e", [])
    (tmp_path / "trials/e/config.yaml").write_text("{")
    return tmp_path


def test_medians_count_finished_trials_and_drop_none(sweep):
    table = comparison(read_results(sweep)).set_index(["task", "method"]).loc["hopper"]
    columns = ["trials", "finished", "score", "min", "max", "steps_to_expert"]
    assert table.loc["mrfil tau=1", columns].tolist() == [3, 3, 0.96, 0.5, 1, 2000]
    assert table.loc["mrfil tau=100", columns].tolist() == [2, 1, 0.6, 0.6, 0.6, np.inf]
    assert table.loc["sam", ["trials", "finished"]].tolist() == [1, 0]


def test_curves_are_medians_on_a_log_axis_with_expert_and_bc(sweep):
    ax = plots.learning_curves(read_results(sweep)).axes[1]
    lines = {line.get_label(): list(line.get_ydata()) for line in ax.lines}
    assert ax.get_xscale() == "log"
    assert (lines["mrfil tau=1"], lines["expert"][0], lines["BC"][0]) == ([0.2, 0.4, 0.96], 1, 0.25)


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
    for text in ("0.50 (0.24 to 0.76)", "0.30 (0.11 to 0.60)", "0.60 (0.31 to 0.83)"):
        assert text in printed and page.count(text.replace(" (", " <small>(")) >= 2
    assert all(text in page for text in ("0.20 to 0.90", "<td>step 500", "<td>BC", "(worsening)"))
    table = pd.read_csv(outcomes / "results.csv", index_col="trial")
    assert table.loc["a2", SUCCESS].tolist() == pytest.approx([0.9, 0.596, 0.982], abs=1e-3)
    assert table["chosen"].tolist()[:3] == ["bc", "500", "1000"]
    assert table.loc["older", [*SUCCESS, "chosen"]].isna().all()


def test_success_has_curves_on_the_tasks_that_tell_it(outcomes):
    (ax,) = plots.success_curves(read_results(outcomes)).axes
    lines = {line.get_label(): list(line.get_ydata()) for line in ax.lines}
    assert (lines["mrfil"], lines["BC"][0]) == ([0.3, 0.5], 0.3) and [0.6] in lines.values()
    legend = [text.get_text() for text in ax.figure.legends[0].get_texts()]
    assert legend == ["mrfil", "chosen policy", "BC"]
    last_bar = ax.collections[-1].get_segments()[-1][:, 1]
    np.testing.assert_allclose(last_bar, [0.237, 0.763], atol=1e-3)


def test_the_page_stands_alone_and_text_stays_text(sweep, capfd):
    assert mrfil(capfd, "report", sweep)[0] == 0
    page = (sweep / "report.html").read_text()
    assert page.count("<svg") == 3 and "src=" not in page and 'href="http' not in page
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
