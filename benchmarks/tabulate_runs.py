"""For benchmarks that keep one table of results, with rows for each task and seed."""

import json
import math
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
import typer
from filelock import FileLock
from measure import MRFIL

from mrfil_ray.data.record import record_to
from mrfil_ray.envs import EnvRecipe
from mrfil_ray.experiments.results import read_summary
from mrfil_ray.runs.summary import steps_to_expert
from mrfil_ray.settings import RunSettings

Tasks = Annotated[list[str] | None, typer.Option(help="Only these. May be repeated.")]
Seeds = Annotated[list[int] | None, typer.Option(help="Default: 0, 1 and 2. May be repeated.")]


def trained(folder: Path, given: dict[str, Any]) -> dict[str, Any]:
    """The summary of the run in `folder`, which is started or resumed if it has not finished."""
    if read_summary(folder)["status"] != "finished":
        sets = [f"--set={name}={json.dumps(value)}" for name, value in given.items()]
        rigs = {"PYTHONPATH": str(Path(__file__).parent)}
        command = [*MRFIL, "train", f"--out={folder}", "--resume", *sets]
        subprocess.run(command, check=True, env=os.environ | rigs)
    return read_summary(folder)


def recorded(folder: Path, env: str, expert: str, count: int, seed: int) -> str:
    if not (path := folder / "demos.npz").exists():
        record_to(path, EnvRecipe(env), expert, count, RunSettings(seed=seed))
    return str(path)


def curve_of(summary: dict[str, Any]) -> dict[int, float]:
    return {point["env_steps"]: point["eval_return"] for point in summary["curve"]}


def steps_to(level: float, curve: dict[int, float]) -> float:
    steps = steps_to_expert(list(curve), list(curve.values()), level)
    return math.inf if steps is None else steps


def store(path: Path, task: str, seed: int, rows: list[dict[str, Any]]) -> None:
    """In place of the rows that this task and seed had. Several processes may store at once."""
    table = pd.DataFrame({"task": task, "seed": seed} | row for row in rows)
    with FileLock(Path(tempfile.gettempdir(), f"mrfil-{path.name}.lock")):
        if path.exists():
            others = pd.read_csv(path).query("task != @task or seed != @seed")
            table = pd.concat([others, table]).sort_values(["task", "seed"], kind="stable")
        table.to_csv(path, index=False)
