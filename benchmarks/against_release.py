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


def times(source: Path, steps_to_expert: dict[str, int]) -> dict[str, float]:
    with chdir(source):  # `python -m` takes the package from there.
        train("--task", "hopper", "--algo", "bc", "--set", "bc_updates=1")  # Warms the caches.
        found = {"`--algo bc`, s": train("--task", "hopper", "--algo", "bc")[0]}
        sets = [word for pair in (*EQUAL_EFFORT, "report_every=200") for word in ("--set", pair)]
        ends = train("--task", "hopper", "--steps", 600, *sets)[1].groupby("env_steps")["wall_s"]
        found["To the first step, s"] = ends.max()[0]
        found["An update, ms"] = (ends.max()[600] - ends.max()[200]) / 0.4
        for task, steps in steps_to_expert.items():
            found[f"To expert level on `{task}`, s"] = train("--task", task, "--steps", steps)[0]
    return found


def main() -> None:
    rows, results = {(r.algo, r.task): r for r in STUDIES["comparison"]}, stored_results()
    steps = {
        task: int(runs_of([rows["mrfil", task]], results)["steps_to_expert"].fillna(inf).median())
        for task in RELEASES_STEPS
    }
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", RELEASE, "mrfil_ray"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        release = times(Path(folder), RELEASES_STEPS)
    table = pd.DataFrame({"0.3.0": release, "now": times(ROOT, steps)})
    print(steps, table.assign(ratio=table["now"] / table["0.3.0"]).round(2), sep="\n")


if __name__ == "__main__":
    main()
