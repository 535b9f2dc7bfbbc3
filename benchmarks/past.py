"""Steps to get a fifth past a poor demonstrator: with `task_reward`, and with SAC from scratch.

SAC gets four times the steps that `task_reward` needed, if that got there. It needs the `arms`
extra, and `--recordings DIR` with halfcheetah-ppo.npz: four episodes of RL Zoo's PPO agent.
"""

from pathlib import Path
from typing import Any

import numpy as np
import typer
from operators import FETCH, fetch_script
from studies import RESULTS
from tabulate_runs import Seeds, Tasks, curve_of, recorded, steps_to, store, trained

from mrfil_ray import load_demos
from mrfil_ray.runs.stage import measure, stage_for

CHEETAH = {"env": "HalfCheetah-v5", "steps": 24_000, "eval_episodes": 5, "eval_every": 3000}
TASKS: dict[str, dict[str, Any]] = {
    "halfcheetah-ppo": CHEETAH,
    "halfcheetah-clone": CHEETAH,
    "fetch": {"env": FETCH, "steps": 10_000, "eval_episodes": 50, "eval_every": 1000},
}
SLOW = 0.35


def dawdle(observation: dict[str, np.ndarray]) -> np.ndarray:
    row = np.concatenate([observation[key] for key in sorted(observation)])
    return fetch_script(row, 0).clip(-SLOW, SLOW) * [1, 1, 1, 1 / SLOW]


def demonstrated(name: str, folder: Path, seed: int, recordings: Path) -> tuple[str, float]:
    """The recording, and its demonstrator's mean return."""
    if name == "halfcheetah-ppo":
        path = str(recordings / f"{name}.npz")
        return path, float(load_demos(path).returns.mean())
    given, expert, count = TASKS[name], "past:dawdle", 10
    if name == "halfcheetah-clone":
        expert, count = str(folder / "bc"), 4
        trained(
            Path(expert), {"task": "halfcheetah", "algo": "bc", "seed": seed, "eval_episodes": 0}
        )
    stage = stage_for(expert, {"env": given["env"]})
    level = measure(expert, stage, 4 * given["eval_episodes"])["mean_return"]
    return recorded(folder, given["env"], expert, count, seed), level


def main(
    task: Tasks = None,
    seed: Seeds = None,
    out: Path = Path("runs/past"),
    recordings: Path = Path(),
) -> None:
    for number in seed or range(3):
        for name in task or TASKS:
            given, folder = TASKS[name] | {"seed": number}, out / f"{name}-{number}"
            demos, level = demonstrated(name, folder, number, recordings)
            own = {"demos": demos, "task_reward": 1}
            for method in ("mrfil", "sac"):
                own |= {"algo": method, "choice_steps": 0}
                run = folder if method == "mrfil" else out / f"{name.split('-')[0]}-{number}"
                returns = curve_of(trained(run / method, given | own))
                passed = steps_to(level + abs(level) / 5, returns)
                row = {"demonstrator": round(level, 2), "last": round(returns[max(returns)], 2)}
                row |= {"steps": max(returns), "steps_to_pass": passed}
                store(RESULTS / "past.csv", f"{name}/{method}", number, [row])
                if np.isinf(passed):
                    break
                own = {"steps": 4 * max(passed, given["eval_every"])}


if __name__ == "__main__":
    typer.run(main)
