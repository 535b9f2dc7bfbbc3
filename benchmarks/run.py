"""Runs what benchmarks/results/ lacks as one sweep, and remakes the results page from it.

It can be stopped and started again. The runs themselves are kept in runs/benchmark/.
"""

import hashlib
from pathlib import Path
from typing import Annotated, Any

import typer
from page import write_page
from source import code_digest
from stored import Stored, read_runs, write_runs
from studies import STUDIES, runs

from mrfil_ray.agents.methods import resolve
from mrfil_ray.cli.sweep_display import watch_sweep
from mrfil_ray.experiments.results import read_summary
from mrfil_ray.experiments.sweep import Sweep
from mrfil_ray.experiments.sweep_file import SweepFile, SweepOptions, TrialSpec
from mrfil_ray.runs.config_file import read_config
from mrfil_ray.runs.folder import settings_of
from mrfil_ray.runs.plan import Material, prepare

Filter = Annotated[list[str] | None, typer.Option(help="Only these. May be repeated.")]
NO_EFFECT = {"steps", "threads", "device", "graphs"}


def is_current(run: Stored, given: dict[str, Any], cache: dict[str, Material]) -> bool:
    """With today's settings and demonstrations, and at least as many steps."""
    stored, wanted = settings_of(run.config), prepare(given, cache)[0]
    one, other = (each.model_dump(exclude=NO_EFFECT) for each in (stored, wanted.settings))
    same = one == other and run.config["demos_digest"] == wanted.demos_digest
    return same and stored.steps >= wanted.settings.steps


def main(
    study: Filter = None,
    algo: Filter = None,
    task: Filter = None,
    most_steps: Annotated[int, typer.Option(help="Cut longer budgets to this.")] = 10**9,
    again: Annotated[bool, typer.Option(help="Also what is stored: give a new --out.")] = False,
    refactored: Annotated[bool, typer.Option(help="The code's changes alter no result.")] = False,
    out: Path = Path("runs/benchmark"),
) -> None:
    for name in set(study or ()) - STUDIES.keys():
        raise typer.BadParameter(f"No study is called {name}. Choose from {', '.join(STUDIES)}.")
    wanted = {
        name: given | {"steps": min(given["steps"], most_steps)}
        for name, given in runs(study or STUDIES).items()
        if (not algo or given["algo"] in algo) and (not task or given["task"] in task)
    }
    stored, trials, digests, cache, status = read_runs(), [], {}, {}, 0
    for name, given in wanted.items():
        digest, run = code_digest(given["algo"]), stored.get(name)
        if "expert" in given and not Path(given["expert"]).exists():
            print(f"Leaving out {name}: it needs {given['expert']}.")
        elif again or not (
            run and (refactored or run.code == digest) and is_current(run, given, cache)
        ):
            # A trial that other code or settings began is never resumed.
            version = hashlib.sha256(f"{digest}{resolve(given | {'steps': 0})}".encode())
            trials.append(TrialSpec(f"{name}@{version.hexdigest()[:6]}", given))
            digests[trials[-1].name] = digest
        else:
            stored[name] = run._replace(code=digest)
    try:
        if trials:
            text = b"# The trials are those of benchmarks/studies.py.\n"
            sweep = Sweep(SweepFile(Path(__file__), text, SweepOptions(), trials, {}))
            status = watch_sweep(sweep, str(out), True, None, 1)
    finally:
        for name, digest in digests.items():
            if (summary := read_summary(trial := out / "trials" / name))["status"] == "finished":
                stored[name.partition("@")[0]] = Stored(digest, read_config(trial), summary)
        write_runs(stored)
    write_page()
    raise typer.Exit(status)


if __name__ == "__main__":
    typer.run(main)
