"""A run's or a sweep's results, as pandas tables."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mrfil_ray.errors import UserError
from mrfil_ray.runs.folder import FACTS, RunFolder
from mrfil_ray.runs.opening import MAY_CHANGE
from mrfil_ray.runs.outcomes import wilson

RECORD = "sweep.json"
FILES = (RECORD, "config.yaml", "summary.json")
"""All that results are read from."""
NAMES = ["trial", "task", "algo", "seed", "status"]
POLICIES = ("", "bc_", "chosen_")
"""Prefixes of the figures of the last policy, the clone and the one that was handed back."""
SUCCESS = ["success_rate", "success_low", "success_high"]
NUMBERS = [
    "env_steps",
    "score",
    "final_return",
    "steps_to_expert",
    "falls",
    "wall_s",
    "eval_steps",
    "lost_steps",
    "bc_score",
    "bc_return",
    "demos_return",
    "chosen_score",
    "chosen_return",
    *(prefix + name for prefix in POLICIES for name in SUCCESS),
]
CURVE = ["env_steps", "eval_return", "score", *SUCCESS]
FOLLOW = {"algo", "seed", "task", "env", *FACTS, *MAY_CHANGE} - {
    "steps",
    "learn_between_episodes",
    "env_args",
    "until_success",
}
"""Settings that tell no two variants of a method apart."""


@dataclass(frozen=True)
class Results:
    trials: pd.DataFrame
    """A row per trial, failed and unfinished ones too."""
    curves: pd.DataFrame
    """A row per evaluation: its trial and steps, and the newest policy's figures."""
    swept: list[str]
    """The settings that differ between trials of one method on one task."""
    variances: dict[str, dict[str, Any]]


def read_record(root: Path) -> dict[str, dict[str, Any]]:
    path = root / RECORD
    return dict(json.loads(path.read_bytes())["trials"]) if path.exists() else {}


def read_summary(folder: Path) -> dict[str, Any]:
    path = folder / "summary.json"
    return dict(json.loads(path.read_bytes())) if path.exists() else {"status": "waiting"}


def flat(summary: dict[str, Any]) -> dict[str, Any]:
    """With each interval's ends as numbers of their own."""
    ends = dict[str, Any]()
    for prefix in POLICIES:
        low, high = summary.get(f"{prefix}success_interval") or (None, None)
        ends |= {f"{prefix}success_low": low, f"{prefix}success_high": high}
    return summary | ends


def with_interval(point: dict[str, Any]) -> dict[str, Any]:
    if (rate := point.get("success_rate")) is None:
        return point
    low, high = wilson(round(rate * point["episodes"]), point["episodes"])
    return point | {"success_low": low, "success_high": high}


def read_results(root: Path) -> Results:
    """Of a run, a sweep, or any folder with runs up to three levels down."""
    record = read_record(root)
    found = [path.parent for depth in range(4) for path in root.glob("*/" * depth + "config.yaml")]
    folders = sorted({*found, *(root / "trials" / name for name in record)})
    if not folders:
        raise UserError(f"{root} holds no run and no sweep.")
    rows, settings, curves, variances = [], [], [], {}
    for folder in folders:
        name = (
            str(folder.relative_to(root)).removeprefix("trials/")
            if folder != root
            else root.resolve().name
        )
        try:
            config, summary = RunFolder(folder).config(), read_summary(folder)
        except ValueError as error:
            config, summary = {}, {"status": "unreadable", "error": str(error)}
        told = record.get(name, {})
        if told.get("status") in ("failed", "stopped early") and summary["status"] != "finished":
            summary |= told
        task = config.get("task") or config.get("env") or "unknown"
        names = {
            "trial": name,
            "task": task,
            "algo": config.get("algo", "unknown"),
            "seed": config.get("seed"),
        }
        rows.append(flat(summary) | names)
        settings.append(
            {
                k: str(v) if isinstance(v, list | dict) or v is None else v
                for k, v in config.items()
                if k not in FOLLOW
            }
        )
        curves += [{"trial": name, **with_interval(point)} for point in summary.get("curve", [])]
        if "learner" in summary.get("variance", {}):
            variances[name] = summary["variance"]
    columns = [*NAMES, *NUMBERS, "chosen", "health", "error"]
    trials = pd.DataFrame(rows).reindex(columns=columns)
    trials["chosen"] = pd.Series([row.get("chosen") for row in rows], dtype=object)  # Whole steps.
    trials[NUMBERS] = trials[NUMBERS].astype(float)
    values = pd.DataFrame(settings)
    spread = values.groupby([trials["task"], trials["algo"]]).nunique().max()
    swept = [str(name) for name in spread.index[spread > 1]]
    for name in swept:  # Blank where a method has one value, as then it marks no variant.
        varies = values[name].groupby([trials["task"], trials["algo"]]).transform("nunique") > 1
        trials[name] = values[name].where(varies)
    points = pd.DataFrame(curves, columns=["trial", *CURVE]).astype(dict.fromkeys(CURVE, float))
    return Results(trials, points, swept, variances)


def variants(results: Results) -> pd.Series:
    """Each trial's method with its swept settings: what is compared, over seeds."""

    def label(row: pd.Series) -> str:
        shown = {name: row[name] for name in results.swept if pd.notna(row[name])}
        parts = (f"{k}={v:.10g}" if isinstance(v, float) else f"{k}={v}" for k, v in shown.items())
        return " ".join([row["algo"], *parts])

    return results.trials.apply(label, axis=1)


def comparison(results: Results) -> pd.DataFrame:
    """Medians over the finished trials of each variant. Never reaching expert level is infinity."""
    trials = results.trials.assign(method=variants(results))
    keys = ["task", "method"]
    finished = trials[trials["status"] == "finished"].copy()
    scored = finished["score"].notna()
    finished.loc[scored, "steps_to_expert"] = finished.loc[scored, "steps_to_expert"].fillna(np.inf)
    groups = finished.groupby(keys)
    table = trials.groupby(keys).size().to_frame("trials").join(groups.size().rename("finished"))
    table = table.join(groups[NUMBERS].median()).join(groups["score"].agg(["min", "max"]))
    table = table.join(groups["success_rate"].agg(worst_success="min", best_success="max"))
    return table.fillna({"finished": 0}).reset_index()
