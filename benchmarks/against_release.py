"""This checkout's times against those of release 0.3.0, in one run and one environment.

python benchmarks/against_release.py

Each command has the machine to itself. Steps to expert are each version's median.
"""

import subprocess
import tempfile
from contextlib import chdir
from math import inf
from pathlib import Path

import pandas as pd
import typer
from measure import MRFIL, measure
from stored import stored_results
from studies import ROOT, STUDIES
from tables import runs_of

RELEASE = "eb6e5ea"
RELEASES_STEPS = {"hopper": 2500, "halfcheetah": 5000}
EQUAL_EFFORT = ("full_effort_steps=0", "updates_per_step=1", "model_updates_per_step=0.7")


def train(*options: object) -> tuple[float, pd.DataFrame]:
    with tempfile.TemporaryDirectory() as out:
        cost = measure([*MRFIL, "train", "--eval-episodes", 0, "--out", out, *options])
        return cost.wall_s, pd.read_csv(f"{out}/progress.csv")


def short_times(source: Path) -> dict[str, float]:
    sets = [word for pair in (*EQUAL_EFFORT, "report_every=200") for word in ("--set", pair)]
    with chdir(source):  # `python -m` takes the package from there.
        cloning = train("--task", "hopper", "--algo", "bc")[0]
        ends = train("--task", "hopper", "--steps", 600, *sets)[1].groupby("env_steps")["wall_s"]
    return {
        "`--algo bc`, s": cloning,
        "To the first step, s": ends.max()[0],
        "An update, ms": (ends.max()[600] - ends.max()[200]) / 0.4,
    }


def times_to_expert(source: Path, steps: dict[str, int]) -> dict[str, float]:
    with chdir(source):
        return {
            f"To expert level on `{task}`, s": train("--task", task, "--steps", count)[0]
            for task, count in steps.items()
        }


def main(rounds: int = 2, to_expert: bool = True) -> None:
    """The two versions take turns at the short commands, and each one's best round counts."""
    rows, results = {(r.algo, r.task): r for r in STUDIES["comparison"]}, stored_results()
    steps = {
        task: int(runs_of([rows["mrfil", task]], results)["steps_to_expert"].fillna(inf).median())
        for task in RELEASES_STEPS
    }
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", RELEASE, "mrfil_ray"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        versions = {"0.3.0": (Path(folder), RELEASES_STEPS), "now": (ROOT, steps)}
        found = [
            pd.DataFrame({name: short_times(source) for name, (source, _) in versions.items()})
            for _ in range(rounds)
        ]
        if to_expert:
            found.append(pd.DataFrame({k: times_to_expert(*v) for k, v in versions.items()}))
    print(pd.concat(found).round(1))
    best = pd.concat(found).groupby(level=0, sort=False).min()
    print(best.assign(ratio=best["now"] / best["0.3.0"]).round(2))


if __name__ == "__main__":
    typer.run(main)
