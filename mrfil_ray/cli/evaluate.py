"""`mrfil evaluate`."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from mrfil_ray.cli import options


def evaluate(
    policy: Annotated[
        str, typer.Argument(help="A run's folder, an ONNX file, an SB3 zip or module:function.")
    ],
    env: options.Env = None,
    task: options.Task = None,
    env_arg: options.EnvArgs = None,
    episodes: Annotated[int, typer.Option(min=1, help="Deterministic episodes.")] = 10,
    video: Annotated[
        Path | None, typer.Option(help="Film the first episode, as .mp4 or .gif.", metavar="FILE")
    ] = None,
    control_hz: Annotated[
        float | None,
        typer.Option(min=0, help="Steps per second, or 0 for no clock. Default: the run's."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Measure a policy's success rate, return and score. A run brings its own environment."""
    from mrfil_ray.cli.terminal import chatter_to, result
    from mrfil_ray.runs.stage import measure, stage_for

    with chatter_to(None) as out:
        given = options.gather(env_args=env_arg, env=env, task=task)
        stage = stage_for(policy, given)
        if control_hz is not None:
            stage = replace(stage, recipe=replace(stage.recipe, control_hz=control_hz))
        found = measure(policy, stage, episodes, video)
        if as_json:
            out.print(json.dumps(found))
            return
        names = ("score", "mean_return", "success_rate", "success_interval")
        out.print(f"{result(*(found[name] for name in names))} over {episodes} episodes")
        if helped := found["intervention_episodes"]:
            out.print(f"{helped} had an intervention, and count as failures.")
        out.print(
            "Returns: "
            + ", ".join(f"{value:.5g}" for value in found["returns"] if value is not None)
        )
