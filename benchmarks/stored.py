"""The runs of studies.py as two tables: a row for each run, and one for each evaluation."""

import json
from typing import Any, NamedTuple

import pandas as pd
from studies import RESULTS

from mrfil_ray.experiments.results import Results, results_of

RUNS, CURVES = RESULTS / "runs.csv", RESULTS / "curves.csv"
FIGURES = "env_steps score final_return steps_to_expert falls wall_s bc_score bc_return"
POINT = ["env_steps", "eval_return", "score"]


class Stored(NamedTuple):
    code: str
    """The digest of the code that it learned by."""
    config: dict[str, Any]
    summary: dict[str, Any]


def read_runs() -> dict[str, Stored]:
    runs, curves = pd.read_csv(RUNS, index_col="run"), pd.read_csv(CURVES).groupby("run")
    return {
        name: Stored(
            row.pop("code"),
            json.loads(row.pop("config")),
            row | {"status": "finished", "curve": curves.get_group(name)[POINT].to_dict("records")},
        )
        for name, row in runs.to_dict("index").items()
    }


def write_runs(runs: dict[str, Stored]) -> None:
    rows, points = [], []
    for name, (code, config, summary) in sorted(runs.items()):
        figures = {key: summary[key] for key in FIGURES.split()}
        text = json.dumps(config, separators=(",", ":"))
        rows.append({"run": name, **figures, "code": code, "config": text})
        points += [{"run": name} | point for point in summary["curve"]]
    pd.DataFrame(rows).to_csv(RUNS, index=False)
    pd.DataFrame(points)[["run", *POINT]].to_csv(CURVES, index=False)


def stored_results() -> Results:
    return results_of({name: (run.config, run.summary) for name, run in read_runs().items()})
