"""How good the policy is that a run hands back, beside the clone and the last policy.

Each run is trained once. Its choice is then made
anew on a copy, with more and more of the evidence hidden from the journal and the environment.
"""

import shutil
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import typer
from page import write_page
from studies import CHOICES, CONTACTS, DEMOS, LOCOMOTION, SHORT
from tabulate_runs import Seeds, Tasks, store, trained

from mrfil_ray.data.episodes import Outcome
from mrfil_ray.policies.load import OnnxPolicy
from mrfil_ray.policies.rollout import evaluation_seeds, rollout
from mrfil_ray.runs import journal
from mrfil_ray.runs.copies import copy_run
from mrfil_ray.runs.folder import RunFolder
from mrfil_ray.runs.run import Run
from mrfil_ray.runs.selection import policy_file
from mrfil_ray.runs.state import RunState

ARM_COLUMNS = {
    "episode": "take",
    "observations": "shoulder_pos,elbow_pos,marker_x,marker_y",
    "actions": "shoulder_cmd,elbow_cmd",
}
TASKS: dict[str, dict[str, Any]] = {
    "reach": {"env": "mock_rigs:Reach-v0", "demos": f"{DEMOS}/reach.npz"},
    "arm": {"env": "mock_rigs:Arm-v0", "demos": f"{DEMOS}/arm.csv", "columns": ARM_COLUMNS},
    "ant-contacts": {"task": "ant", "demos": f"{DEMOS}/ant-contacts.npz", **CONTACTS},
    **{task: {"task": task} for task in ("halfcheetah-fast", *LOCOMOTION)},
}
EVIDENCE = ("outcomes", "reward", "neither")


class Hiding(gym.Wrapper):
    def __init__(self, env: gym.Env, evidence: str) -> None:
        super().__init__(env)
        self.evidence = evidence

    def step(self, action: Any) -> Any:
        seen, reward, terminated, truncated, info = self.env.step(action)
        info = info if self.evidence == "outcomes" else {}
        return seen, reward * (self.evidence != "neither"), terminated, truncated, info


def choice(source: RunFolder, evidence: str, eval_episodes: int) -> tuple[int | str, int]:
    """What is chosen, and the steps spent on that. The budget is that of a run with `--env`."""
    with tempfile.TemporaryDirectory() as scratch:
        copy_run(source, folder := RunFolder(Path(scratch)))
        plan = folder.plan({"eval_episodes": eval_episodes, "eval_every": 0})
        rows = journal.read_rows(folder.transitions, plan)
        rows["outcome"] = rows["outcome"] if evidence == "outcomes" else Outcome.UNKNOWN
        rows["reward"] *= evidence != "neither"
        shutil.rmtree(folder.transitions)
        journal.add_segment(folder.transitions, plan, rows)
        recipe = replace(plan.recipe, factory=lambda args: Hiding(plan.recipe.raw(args), evidence))
        state = RunState.of(folder.load_checkpoint()["state"])
        run = Run(folder, replace(plan, recipe=recipe), state, lambda: None)
        run.recall()
        with run.playing() as play:
            run.choose(run.selection((folder.path / "last.onnx").read_bytes(), play))
        run.log.close()
    return state.choice["chosen"], state.choice_steps


def results(folder: RunFolder) -> list[dict[str, Any]]:
    plan = folder.plan()
    gait = plan.settings.task is not None

    @cache
    def fresh(name: int | str) -> float:
        """The score over 20 episodes, or the success rate over 200. The choice saw none of them."""
        policy = OnnxPolicy(policy_file(folder, name))
        with plan.recipe.make() as env:
            played = [rollout(env, policy, seed) for seed in evaluation_seeds(20 if gait else 200)]
        mean = float(np.mean([sum(episode.rewards) for episode in played]))
        return round(plan.reference.score(mean) if gait else mean, 3)

    rows = []
    for evidence in EVIDENCE[gait:]:
        for eval_episodes in (3, 0):
            chosen, spent = choice(folder, evidence, eval_episodes)
            row = {"evidence": evidence, "eval_episodes": eval_episodes, "choice_steps": spent}
            row |= {"chosen": chosen, "clone": fresh("bc"), "last": fresh(SHORT)}
            rows.append(row | {"handed_back": fresh(chosen)})
    return rows


def main(task: Tasks = None, seed: Seeds = None, out: Path = Path("runs/choice")) -> None:
    for name in task or TASKS:
        for number in seed or range(3):
            folder = RunFolder(out / f"{name}-{number}")
            trained(folder.path, TASKS[name] | {"seed": number, "steps": SHORT, "eval_episodes": 0})
            store(CHOICES, name, number, results(folder))
    write_page()


if __name__ == "__main__":
    typer.run(main)
