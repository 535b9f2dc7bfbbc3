"""`mrfil demos record`, `inspect` and `convert`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from mrfil_ray.cli import options
from mrfil_ray.errors import UserError
from mrfil_ray.settings import DemoOptions, RunSettings
from mrfil_ray.settings.parsing import validated

app = typer.Typer(
    help="Record, inspect and convert demonstrations.", no_args_is_help=True, rich_markup_mode=None
)
Source = Annotated[str, typer.Argument(help="A file, a folder or a local Minari dataset id.")]
RECORDING = ("state_noise", "state_noise_scale", "max_episode_steps", "keep_one_in", "seed")


@app.command()
def record(
    expert: Annotated[str, options.setting("expert", "POLICY")],
    out: Annotated[Path, typer.Option(help="Where to save them.", metavar="FILE.npz")],
    env: options.Env = None,
    task: options.Task = None,
    env_arg: options.EnvArgs = None,
    episodes: Annotated[int, typer.Option(min=1, max=10**6, help="How many.")] = 4,
    seed: Annotated[int | None, typer.Option(help="Picks the start states.")] = None,
    sample: Annotated[bool, typer.Option("--sample", help="Sample a run's Gaussian.")] = False,
    keep_one_in: options.KeepOneIn = None,
    sets: Annotated[
        list[str] | None, options.pairs("--set", f"One of {', '.join(RECORDING)}.")
    ] = None,
) -> None:
    """Record a policy's episodes."""
    import numpy as np
    from rich.progress import track

    from mrfil_ray.cli.terminal import console
    from mrfil_ray.data.episodes import Outcome
    from mrfil_ray.data.readers.npz import check_destination
    from mrfil_ray.data.record import record_to
    from mrfil_ray.runs.stage import stage_for

    given = options.gather(sets, seed=seed, keep_one_in=keep_one_in)
    if unknown := given.keys() - set(RECORDING):
        raise UserError(
            f"'{unknown.pop()}' is no setting of record: those are {', '.join(RECORDING)}."
        )
    check_destination(out)
    stage = stage_for(expert, options.gather(env_args=env_arg, env=env, task=task))
    shown = console()

    def progress(found: Any) -> Any:
        return track(
            found,
            "Recording",
            episodes,
            console=shown,
            transient=True,
            disable=not shown.is_terminal,
        )

    demos = record_to(
        out, stage.recipe, expert, episodes, validated(RunSettings, given), sample, progress
    )
    shown.print(f"Wrote {out}: {headline(demos)}.")
    if failed := np.count_nonzero(demos.known_outcomes() == Outcome.FAILURE):
        shown.print(
            f"{failed:,} of the {len(demos.ends):,} episodes failed. They are saved and marked, "
            "and are left out when the file is read, unless you give --set keep_failures=true."
        )


def headline(demos: Any) -> str:
    mean = "" if demos.mean_return is None else f", mean return {demos.mean_return:,.1f}"
    return f"{len(demos.ends):,} episodes, {len(demos):,} transitions{mean}"


@app.command()
def inspect(
    path: Source,
    env: options.Env = None,
    env_arg: options.EnvArgs = None,
    columns: options.Columns = None,
    demo_episodes: options.DemoEpisodes = None,
    keep_one_in: options.KeepOneIn = None,
    sets: options.Set = None,
    as_json: options.Json = False,
    sheet: Annotated[
        Path | None,
        typer.Option(help="Draw its frames, and the environment's.", metavar="FILE.png"),
    ] = None,
) -> None:
    """Describe demonstrations and, with --env, hold them against the environment."""
    from dataclasses import asdict

    from mrfil_ray.cli.demos_display import show
    from mrfil_ray.cli.terminal import chatter_to
    from mrfil_ray.data import load_demos
    from mrfil_ray.data.describe import describe
    from mrfil_ray.data.findings import Finding, first_observations, load_for, stops
    from mrfil_ray.data.views import write_sheet
    from mrfil_ray.envs import EnvRecipe

    given = options.gather(
        sets, None, columns, demo_episodes=demo_episodes, keep_one_in=keep_one_in
    )
    reading = validated(DemoOptions, given)
    with chatter_to(None) as out:
        if env:
            with EnvRecipe(
                env, options.gather(env_args=env_arg).get("env_args", {})
            ).make() as made:
                demos, _, findings = load_for(path, made, reading)
                shots = first_observations(made)[1] if sheet else []
        else:
            demos, shots = load_demos(path, reading), []
            findings = [Finding("note", note) for note in demos.notes]
        if sheet:
            write_sheet(sheet, demos, shots)
        facts = describe(demos) | {"findings": [asdict(finding) for finding in findings]}
        if as_json:
            out.print(json.dumps(facts))
        else:
            show(out, facts, env)
    if stops(findings):
        raise UserError(next(finding.text for finding in findings if finding.level == "error"))


@app.command()
def convert(
    path: Source,
    out: Annotated[Path, typer.Argument(help="The .npz file to write.")],
    columns: options.Columns = None,
    demo_episodes: options.DemoEpisodes = None,
    keep_one_in: options.KeepOneIn = None,
    sets: options.Set = None,
) -> None:
    """Save demonstrations of any format as .npz. No environment is needed."""
    from mrfil_ray.data import load_demos
    from mrfil_ray.data.readers import npz

    given = options.gather(
        sets, None, columns, demo_episodes=demo_episodes, keep_one_in=keep_one_in
    )
    npz.check_destination(out)
    npz.write(demos := load_demos(path, **given), out)
    for note in demos.notes:
        print(f"Note: {note}")
    print(f"Wrote {out}: {headline(demos)}.")
