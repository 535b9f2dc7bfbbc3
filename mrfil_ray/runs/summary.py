"""summary.json."""

import json
import time
from typing import Any

import numpy as np

from mrfil_ray import files
from mrfil_ray.runs.choice import CLONE
from mrfil_ray.runs.folder import RunFolder
from mrfil_ray.runs.history import History
from mrfil_ray.runs.journal import EVALUATION_TALLY, LOST_TALLY, count_rows, ends_torn, tally
from mrfil_ray.runs.outcomes import Figures
from mrfil_ray.runs.state import RunState
from mrfil_ray.runs.timing import Timing


def steps_to_expert(steps: list[int], scores: list[float], level: float = 0.9) -> int | None:
    """The first evaluation at `level` or more, after which the later ones average as much."""
    for i, score in enumerate(scores):
        if score >= level and np.mean(scores[i + 1 :] or [score]) >= level:
            return steps[i]
    return None


def write_summary(
    folder: RunFolder, state: RunState, history: History, ending: dict[str, Any]
) -> dict[str, Any]:
    """`ending` has the status, the error, the health and whether the goal was reached."""
    plan = history.plan
    settings, score = plan.settings, plan.reference.score
    taken, torn = count_rows(folder.transitions, plan)
    if torn and settings.control_hz and ending["status"] == "running":
        torn -= ends_torn(folder.transitions, plan)  # That step is under way.

    def figures(of: Figures | None, prefix: str, name_of_return: str = "") -> dict[str, Any]:
        of = of or Figures()
        return {
            name_of_return or f"{prefix}return": of.mean_return,
            f"{prefix}score": score(of.mean_return),
            f"{prefix}success_rate": of.success_rate,
            f"{prefix}success_interval": of.success_interval,
        }

    curve = [
        {"env_steps": step, **figures(point, "", "eval_return"), "episodes": point.episodes or None}
        for step, point in state.curve.items()
    ]
    scored = [point for point in curve if point["score"] is not None]
    chosen = state.choice.get("chosen")
    measured = state.clone if chosen == CLONE else state.curve.get(chosen or 0)
    measured = measured or state.earlier.get(str(chosen))
    summary = {
        "algo": settings.algo,
        "task": settings.task,
        "env": settings.env,
        "seed": settings.seed,
        **ending,
        "env_steps": taken,
        "reused_steps": history.reused_steps,
        "eval_steps": tally(folder.transitions, EVALUATION_TALLY),
        "choice_steps": state.choice_steps,
        "lost_steps": torn + tally(folder.transitions, LOST_TALLY),
        "falls": history.falls,
        "intervention_steps": history.interventions,
        "intervention_share": history.interventions / max(history.steps, 1),
        **figures(state.curve.get(state.env_steps), "", "final_return"),
        "steps_to_expert": steps_to_expert(
            [p["env_steps"] for p in scored], [p["score"] for p in scored]
        ),
        **figures(state.clone, "bc_"),
        "chosen": chosen,
        **figures(measured, "chosen_"),
        "choice": {name: value for name, value in state.choice.items() if name != "chosen"},
        "demos_return": plan.demos_return,
        **Timing.read(folder.transitions).figures(),
        "wall_s": round(state.wall_s, 2),
        "updated": round(time.time()),
        **({"expert_labels": taken} if plan.label_size else {}),
        "curve": curve,
        **state.notes,
    }
    files.write(folder.path / "summary.json", json.dumps(summary, indent=2) + "\n")
    return summary
