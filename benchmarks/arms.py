"""The arm tasks: the clone with and without features, and `mrfil` at 10,000 steps.

It needs the `arms` extra: .venv-arms/bin/python benchmarks/arms.py
"""

from pathlib import Path

import typer
from page import write_page
from studies import ARMS
from tabulate_runs import Seeds, Tasks, store, trained

from mrfil_ray.settings.features import FeatureSettings
from mrfil_ray.tasks import table

STEPS = 10_000
NO_FEATURES = dict.fromkeys(FeatureSettings.model_fields, ())


def main(task: Tasks = None, seed: Seeds = None, out: Path = Path("runs/arms")) -> None:
    for name in task or table("arms"):
        for number in seed or range(3):
            given = {"task": name, "seed": number, "eval_episodes": 50, "eval_every": 0}
            plain = trained(out / f"{name}-plain-{number}", given | {"algo": "bc", **NO_FEATURES})
            run = trained(out / f"{name}-{number}", given | {"steps": STEPS, "choice_steps": STEPS})
            row = {
                "plain_clone": plain["success_rate"],
                "clone": run["bc_success_rate"],
                "last": run["success_rate"],
                "handed_back": run["chosen_success_rate"],
                "chosen": run["chosen"],
            }
            store(ARMS, name, number, [row])
    write_page()


if __name__ == "__main__":
    typer.run(main)
