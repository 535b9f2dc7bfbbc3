"""Runs what benchmarks/results/ lacks as one sweep, and remakes the results page from it.

It can be stopped and started again. The runs themselves are kept in runs/benchmark/.
"""

import json
import shutil
from pathlib import Path
from typing import Annotated, Any

import typer
from page import write_page
from studies import RESULTS, STUDIES

from mrfil_ray import files
from mrfil_ray.cli.sweep_display import watch_sweep
from mrfil_ray.experiments.results import read_summary
from mrfil_ray.experiments.sweep import Sweep
from mrfil_ray.experiments.sweep_file import SweepFile, SweepOptions, TrialSpec
from mrfil_ray.runs.folder import RunFolder
from mrfil_ray.runs.plan import Material, prepare

Filter = Annotated[list[str] | None, typer.Option(help="Only these. May be repeated.")]
NO_EFFECT = {"steps", "threads", "device"}


def is_stored(name: str, given: dict[str, Any], cache: dict[str, Material]) -> bool:
    """With today's settings and demonstrations, and at least as many steps."""
    if not (folder := RunFolder(RESULTS / name)).exists:
        return False
    stored, wanted = folder.plan(), prepare(given, cache)[0]
    one, other = (plan.settings.model_dump(exclude=NO_EFFECT) for plan in (stored, wanted))
    same = one == other and stored.demos_digest == wanted.demos_digest
    return same and stored.settings.steps >= wanted.settings.steps


def keep(trial: Path) -> None:
    if (summary := read_summary(trial))["status"] == "finished":
        files.write(RESULTS / trial.name / "summary.json", json.dumps(summary) + "\n")
        shutil.copy(trial / "config.yaml", RESULTS / trial.name)


def main(
    study: Filter = None,
    algo: Filter = None,
    task: Filter = None,
    most_steps: Annotated[int, typer.Option(help="Cut longer budgets to this.")] = 10**9,
    again: Annotated[bool, typer.Option(help="Also what is stored: give a new --out.")] = False,
    out: Path = Path("runs/benchmark"),
) -> None:
    for name in set(study or ()) - STUDIES.keys():
        raise typer.BadParameter(f"No study is called {name}. Choose from {', '.join(STUDIES)}.")
    wanted = {
        row.name(seed): row.given(seed) | {"steps": min(row.steps, most_steps)}
        for name in study or STUDIES
        for row in STUDIES[name]
        for seed in range(row.seeds)
        if row.algo in (algo or [row.algo]) and row.task in (task or [row.task])
    }
    trials, cache, status = [], {}, 0
    for name, given in wanted.items():
        if "expert" in given and not Path(given["expert"]).exists():
            print(f"Leaving out {name}: it needs {given['expert']}.")
        elif again or not is_stored(name, given, cache):
            trials.append(TrialSpec(name, given))
    if trials:
        text = b"# The trials are those of benchmarks/studies.py.\n"
        sweep = Sweep(SweepFile(Path(__file__), text, SweepOptions(), trials, {}))
        try:
            status = watch_sweep(sweep, str(out), True, None, 1)
        finally:
            for trial in trials:
                keep(out / "trials" / trial.name)
    write_page()
    raise typer.Exit(status)


if __name__ == "__main__":
    typer.run(main)
