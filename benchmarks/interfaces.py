"""An arm, chunks and a camera, each through the command line, Python and a sweep of one trial.

.venv-arms/bin/python benchmarks/interfaces.py

Each run has the machine to itself, and is timed from its command to its exit.
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
import typer
from arms import recorded
from measure import MRFIL, measure
from operators import CAMERA, script

PYTHON = """
import json, sys
from mrfil_ray import MRFILConfig
algo = MRFILConfig().imitation(**json.loads(sys.argv[1]), out=sys.argv[2]).build_algo()
while not algo.train()["done"]:
    pass
algo.stop()
"""


def commands(given: dict[str, Any], folder: Path) -> dict[str, list[object]]:
    """Each lacks only the run's folder."""
    (file := folder / "sweep.yaml").write_text(json.dumps(given))
    sets = [f"--set={name}={json.dumps(value)}" for name, value in given.items()]
    return {
        "command line": [*MRFIL, "train", *sets, "--out"],
        "Python": [sys.executable, "-c", PYTHON, json.dumps(given)],
        "sweep": [*MRFIL, "sweep", file, "--out"],
    }


def main(
    steps: int = 500,
    case: Annotated[list[str] | None, typer.Option(help="Only these. May be repeated.")] = None,
) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder, rows = Path(scratch), []
        cases = {
            "arm": lambda: {"task": "box-close"},
            "chunks": lambda: {"task": "box-close", "memory": True, "chunk": 4},
            "camera": lambda: recorded(folder, CAMERA, "plate-slide", 10, script("plate-slide")),
        }
        for name in case or cases:
            given = cases[name]() | {"steps": steps, "eval_episodes": 0}
            for interface, command in commands(given, folder).items():
                cost = measure([*command, out := folder / f"{name} {interface}"])
                ends = pd.read_csv(next(out.rglob("progress.csv"))).groupby("env_steps")["wall_s"]
                stepping = ends.max()[steps] - ends.max()[0]
                times = {"all, s": cost.wall_s, "steps, s": stepping, "memory, GB": cost.peak_gb}
                rows.append({"case": name, "interface": interface} | times)
    print(pd.DataFrame(rows).round(1).to_string(index=False))


if __name__ == "__main__":
    typer.run(main)
