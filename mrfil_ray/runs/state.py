"""A run's counters and results: what a checkpoint holds beside the networks."""

import json
import math
import time
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from mrfil_ray import files
from mrfil_ray.runs.folder import RunFolder
from mrfil_ray.runs.journal import count_rows
from mrfil_ray.runs.plan import Plan

EVALUATION_TALLY, LOST_TALLY = "evaluation.tally", "lost.tally"
"""Files that grow by a byte per step, so that a kill loses none of the count."""


@dataclass
class RunState:
    iteration: int = 0
    phases: list[str] = field(default_factory=list)
    """The phases before the first step that are done."""
    env_steps: int = 0
    """Steps learned from. The journal may hold more."""
    episodes: int = 0
    falls: int = 0
    wall_s: float = 0.0
    curve: list[list[Any]] = field(default_factory=list)
    """[steps, mean return] of each evaluation."""
    bc_return: float | None = None
    notes: dict[str, Any] = field(default_factory=dict)
    """What the method adds to summary.json."""

    def to_array(self) -> np.ndarray:
        return np.array(json.dumps(asdict(self)))

    @staticmethod
    def of(array: np.ndarray) -> "RunState":
        return RunState(**json.loads(array.item()))

    @property
    def evaluated_at(self) -> int:
        return int(self.curve[-1][0]) if self.curve else -1


def steps_to_expert(steps: list[int], scores: list[float], level: float = 0.9) -> int | None:
    """The first evaluation at `level` or more, after which the later ones average as much."""
    for i, score in enumerate(scores):
        if score >= level and np.mean(scores[i + 1 :] or [score]) >= level:
            return steps[i]
    return None


def finite_or_none(value: float) -> float | None:
    return value if math.isfinite(value) else None


def tally(folder: RunFolder, name: str) -> int:
    path = folder.transitions / name
    return path.stat().st_size if path.exists() else 0


def write_summary(
    folder: RunFolder, plan: Plan, state: RunState, status: str, error: str | None = None
) -> dict[str, Any]:
    settings, score = plan.settings, plan.reference.score
    taken, torn = count_rows(folder.transitions, plan)
    final = state.curve[-1][1] if state.evaluated_at == state.env_steps else None
    scored = [(steps, value) for steps, mean in state.curve if (value := score(mean)) is not None]
    summary = {
        "algo": settings.algo,
        "task": settings.task,
        "env": settings.env,
        "seed": settings.seed,
        "status": status,
        "error": error,
        "env_steps": taken,
        "eval_steps": tally(folder, EVALUATION_TALLY),
        "lost_steps": torn + tally(folder, LOST_TALLY),
        "falls": state.falls,
        "final_return": final,
        "score": score(final),
        "steps_to_expert": steps_to_expert([n for n, _ in scored], [s for _, s in scored]),
        "bc_return": state.bc_return,
        "bc_score": score(state.bc_return),
        "demos_return": plan.demos_return,
        "wall_s": round(state.wall_s, 2),
        "updated": round(time.time()),
        **({"expert_labels": taken} if plan.label_size else {}),
        "curve": [{"env_steps": n, "eval_return": r, "score": score(r)} for n, r in state.curve],
        **state.notes,
    }
    files.write(folder.path / "summary.json", json.dumps(summary, indent=2) + "\n")
    return summary
