"""A run's or a sweep's results, as pandas tables."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from mrfil_ray.errors import UserError
from mrfil_ray.experiments.labels import CONDITION_FACTS, Label, Settings, label, telling_settings
from mrfil_ray.runs.folder import RunFolder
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


@dataclass(frozen=True)
class Results:
    trials: pd.DataFrame
    """A row per trial, failed and unfinished ones too."""
    curves: pd.DataFrame
    """A row per evaluation: its trial and steps, and the newest policy's figures."""
    swept: list[str]
    """The settings that tell conditions or methods apart. Each is a column of `trials`."""
    variances: dict[str, dict[str, Any]]
    settings: dict[str, Settings] = field(default_factory=dict)
    """By trial."""

    @cached_property
    def labels(self) -> dict[str, tuple[Label, Label]]:
        """Each trial's condition and method, in words that tell these trials apart."""
        rows = self.trials[["trial", "task", "algo"]].itertuples(index=False)
        return label(
            {
                name: self.settings.get(name, {"task": task, "algo": algo})
                for name, task, algo in rows
            }
        )

    def labelled(self) -> pd.DataFrame:
        """`trials` with `condition`, `method`, and `final_return` as `return` too."""
        labels, trials = self.labels.values(), self.trials
        trials = trials.assign(**{"return": trials["final_return"]})
        trials.insert(1, "condition", [str(condition) for condition, _ in labels])
        trials.insert(2, "method", [str(method) for _, method in labels])
        return trials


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
    runs = {}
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
        runs[name] = config, summary
    return results_of(runs)


def results_of(runs: dict[str, tuple[dict[str, Any], dict[str, Any]]]) -> Results:
    """From each trial's config and summary."""
    rows, curves, settings, variances = [], [], {}, {}
    for name, (config, summary) in runs.items():
        settings[name] = own = telling_settings(config)
        names = {
            "trial": name,
            "task": own["task"],
            "algo": own["algo"],
            "seed": config.get("seed"),
        }
        rows.append(flat(summary) | names)
        curves += [{"trial": name, **with_interval(point)} for point in summary.get("curve", [])]
        if "learner" in summary.get("variance", {}):
            variances[name] = summary["variance"]
    columns = [*NAMES, *NUMBERS, "chosen", "health", "error"]
    trials = pd.DataFrame(rows).reindex(columns=columns)
    trials["chosen"] = pd.Series([row.get("chosen") for row in rows], dtype=object)  # Whole steps.
    trials[NUMBERS] = trials[NUMBERS].astype(float)
    named = (key for pair in label(settings).values() for part in pair for key in part.settings)
    swept = list(dict.fromkeys(k.partition(".")[0] for k in named if k not in CONDITION_FACTS))
    for name in swept:
        values = (config.get(name) for config, _ in runs.values())
        trials[name] = [str(v) if isinstance(v, list | dict) else v for v in values]
    points = pd.DataFrame(curves, columns=["trial", *CURVE]).astype(dict.fromkeys(CURVE, float))
    return Results(trials, points, swept, variances, settings)
