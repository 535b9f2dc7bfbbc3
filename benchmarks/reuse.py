"""After adding demonstrations on the mock arm: going on with `--from`, against starting again.

The earlier run lacks the last three demonstrations. The others have them all, and take no new step
or a tenth of the earlier run's.
"""

import tempfile
from pathlib import Path

import pandas as pd
import typer
from mock_arm import ARM, STEPS, success_rates
from studies import RESULTS
from tabulate_runs import Seeds, store, trained

from mrfil_ray import load_demos

ADDED = 3


def main(seed: Seeds = None, steps: int = STEPS) -> None:
    """Results are stored only for the default number of steps."""
    at_first = len(load_demos(ARM["demos"], columns=ARM["columns"]).ends) - ADDED
    for number in seed or range(3):
        with tempfile.TemporaryDirectory() as scratch:
            earlier = {"from_runs": [f"{scratch}/earlier"]}
            runs = {
                "earlier": {"steps": steps, "demo_episodes": at_first},
                "reused-alone": earlier | {"steps": 0},
                "reused": earlier | {"steps": steps // 10},
                "afresh": {"steps": steps // 10},
            }
            rows = []
            for name, given in runs.items():
                found = trained(folder := Path(scratch, name), ARM | {"seed": number} | given)
                counts = {key: found[key] for key in ("env_steps", "reused_steps")}
                rows.append({"run": name, **counts, **success_rates(folder)})
        print(pd.DataFrame(rows).assign(seed=number).to_string(index=False))
        if steps == STEPS:
            store(RESULTS / "reuse.csv", "arm", number, rows)


if __name__ == "__main__":
    typer.run(main)
