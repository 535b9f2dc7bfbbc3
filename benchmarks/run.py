"""Runs what benchmarks/results/ lacks as one sweep, and remakes the results page from it.

It can be stopped and started again. The runs themselves are kept in runs/benchmark/.
"""

import hashlib
import json
import shutil
from pathlib import Path
from typing import Annotated, Any

import typer
from page import write_page
from source import code_digest
from studies import RESULTS, STUDIES, runs

from mrfil_ray import files
from mrfil_ray.agents.methods import resolve
from mrfil_ray.cli.sweep_display import watch_sweep
from mrfil_ray.experiments.results import read_summary
from mrfil_ray.experiments.sweep import Sweep
from mrfil_ray.experiments.sweep_file import SweepFile, SweepOptions, TrialSpec
from mrfil_ray.runs.folder import RunFolder
from mrfil_ray.runs.plan import Material, prepare

Filter = Annotated[list[str] | None, typer.Option(help="Only these. May be repeated.")]
NO_EFFECT = {"steps", "threads", "device", "cuda_graphs"}


def is_stored(name: str, given: dict[str, Any], cache: dict[str, Material]) -> bool:
    """With today's settings and demonstrations, and at least as many steps."""
    if not (folder := RunFolder(RESULTS / name)).exists:
        return False
    stored, wanted = folder.plan(), prepare(given, cache)[0]
    one, other = (plan.settings.model_dump(exclude=NO_EFFECT) for plan in (stored, wanted))
    same = one == other and stored.demos_digest == wanted.demos_digest
    return same and stored.settings.steps >= wanted.settings.steps


def has_todays_code(name: str, algo: str) -> bool:
    return (path := RESULTS / name / "code.txt").exists() and path.read_text() == code_digest(algo)


def keep(trial: Path, digest: str) -> None:
    if (summary := read_summary(trial))["status"] == "finished":
        kept = RESULTS / trial.name.partition("@")[0]
        files.write(kept / "summary.json", json.dumps(summary) + "\n")
        shutil.copy(trial / "config.yaml", kept)
        files.write(kept / "code.txt", digest)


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
    trials, digests, cache, status = [], {}, {}, 0
    for name, given in wanted.items():
        digest = code_digest(given["algo"])
        if "expert" in given and not Path(given["expert"]).exists():
            print(f"Leaving out {name}: it needs {given['expert']}.")
        elif again or not (
            is_stored(name, given, cache) and (refactored or has_todays_code(name, given["algo"]))
        ):
            # A trial that other code or settings began is never resumed.
            version = hashlib.sha256(f"{digest}{resolve(given | {'steps': 0})}".encode())
            trials.append(TrialSpec(f"{name}@{version.hexdigest()[:6]}", given))
            digests[trials[-1].name] = digest
        else:
            files.write(RESULTS / name / "code.txt", digest)
    if trials:
        text = b"# The trials are those of benchmarks/studies.py.\n"
        sweep = Sweep(SweepFile(Path(__file__), text, SweepOptions(), trials, {}))
        try:
            status = watch_sweep(sweep, str(out), True, None, 1)
        finally:
            for name, digest in digests.items():
                keep(out / "trials" / name, digest)
    write_page()
    raise typer.Exit(status)


if __name__ == "__main__":
    typer.run(main)
