"""`mrfil train` and `mrfil settings`."""

import time
from contextlib import closing
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from mrfil_ray.cli import options
from mrfil_ray.cli.options import setting


def train(
    out: Annotated[Path, typer.Option(help="The run's folder.", metavar="DIR")],
    task: options.Task = None,
    env: options.Env = None,
    env_arg: options.EnvArgs = None,
    demos: Annotated[str | None, setting("demos", "PATH")] = None,
    columns: options.Columns = None,
    demo_episodes: options.DemoEpisodes = None,
    keep_one_in: options.KeepOneIn = None,
    algo: options.Algo = None,
    expert: Annotated[str | None, setting("expert", "POLICY", "For dagger.")] = None,
    steps: Annotated[int | None, setting("steps", "N", "Default: 25,000 for mrfil.")] = None,
    seed: Annotated[int | None, setting("seed", "N")] = None,
    eval_episodes: Annotated[int | None, setting("eval_episodes", "N")] = None,
    until_success: Annotated[float | None, setting("until_success", "RATE")] = None,
    from_runs: Annotated[
        list[str] | None, options.pairs("--from", "An earlier run to reuse and go on from.", "RUN")
    ] = None,
    sets: options.Set = None,
    resume: options.Resume = False,
) -> None:
    """Learn a policy from demonstrations, and write it to DIR/policy.onnx."""
    began = time.monotonic()
    from mrfil_ray.runs.folder import RunFolder
    from mrfil_ray.runs.opening import open_run
    from mrfil_ray.runs.runner_process import RunnerProcess

    given = options.gather(
        sets,
        env_arg,
        columns,
        task=task,
        env=env,
        demos=demos,
        demo_episodes=demo_episodes,
        keep_one_in=keep_one_in,
        algo=algo,
        expert=expert,
        steps=steps,
        seed=seed,
        eval_episodes=eval_episodes,
        until_success=until_success,
        from_runs=from_runs or None,
    )
    folder = RunFolder(out)
    load_learner = partial(import_module, "mrfil_ray.algorithms.base")
    with closing(RunnerProcess(began, meanwhile=load_learner)) as runner:
        plan = open_run(folder, given, resume, runner.visit)
        from mrfil_ray.cli.run_display import watch_run

        if watch_run(folder, plan, runner)["status"] != "finished":
            raise typer.Exit(130)


def settings() -> None:
    """List every setting, with its default and meaning."""
    from mrfil_ray.experiments.reference import reference

    print(reference(), end="")
