"""Steps to get a fifth past a poor demonstrator: with `task_reward`, and with SAC from scratch.

On `halfcheetah` the demonstrator is the task's clone. On Fetch, where each step away from the goal
costs 1, it is a slow script. It needs the `arms` extra.
SAC gets four times the steps that `task_reward` needed.
"""

from pathlib import Path
from typing import Any

import numpy as np
import typer
from operators import FETCH, fetch_script
from studies import RESULTS
from tabulate_runs import Seeds, Tasks, curve_of, recorded, steps_to, store, trained

from mrfil_ray.runs.stage import measure, stage_for

TASKS: dict[str, dict[str, Any]] = {
    "halfcheetah": {"env": "HalfCheetah-v5", "steps": 6000, "eval_episodes": 5, "eval_every": 1000},
    "fetch": {"env": FETCH, "steps": 5000, "eval_episodes": 50, "eval_every": 1000},
}
DEMONSTRATIONS, SLOW = {"halfcheetah": 4, "fetch": 10}, 0.35


def dawdle(observation: dict[str, np.ndarray]) -> np.ndarray:
    row = np.concatenate([observation[key] for key in sorted(observation)])
    return fetch_script(row, 0).clip(-SLOW, SLOW) * [1, 1, 1, 1 / SLOW]


def main(
    task: Tasks = None,
    seed: Seeds = None,
    out: Path = Path("runs/past"),
) -> None:
    for number in seed or range(3):
        for name in task or TASKS:
            given, folder = TASKS[name] | {"seed": number}, out / f"{name}-{number}"
            if name == "fetch":
                expert = "past:dawdle"
            else:
                own = {"task": name, "algo": "bc", "seed": number, "eval_episodes": 0}
                trained(folder / "bc", own)
                expert = str(folder / "bc")
            stage = stage_for(expert, {"env": given["env"]})
            level = measure(expert, stage, 4 * given["eval_episodes"])["mean_return"]
            demos = recorded(folder, given["env"], expert, DEMONSTRATIONS[name], number)
            own = {"demos": demos, "task_reward": 1}
            for method in ("mrfil", "sac"):
                own |= {"algo": method, "choice_steps": 0}
                returns = curve_of(trained(folder / method, given | own))
                passed = steps_to(level + abs(level) / 5, returns)
                row = {"demonstrator": round(level, 2), "last": round(returns[max(returns)], 2)}
                row |= {"steps": max(returns), "steps_to_pass": passed}
                store(RESULTS / "past.csv", f"{name}/{method}", number, [row])
                own = {"steps": 4 * max(min(passed, given["steps"]), given["eval_every"])}


if __name__ == "__main__":
    typer.run(main)
