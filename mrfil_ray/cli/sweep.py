"""`mrfil sweep`, `submit` and `report`."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mrfil_ray.cli.options import Resume
from mrfil_ray.errors import UserError

if TYPE_CHECKING:
    from mrfil_ray.experiments.sweep import Sweep

File = Annotated[Path, typer.Argument(help="A sweep's YAML file.")]
Out = Annotated[
    str | None, typer.Option(help="The sweep's folder, or an s3:// URI.", metavar="DIR")
]
Nodes = Annotated[int | None, typer.Option(min=1, help="Machines to wait for.", metavar="N")]


def checked(file: Path, paths: Path | None = None) -> Sweep:
    from mrfil_ray.experiments.sweep import Sweep
    from mrfil_ray.experiments.sweep_file import read_sweep

    sys.path.append(str(file.parent.resolve()))  # An environment's module may lie beside it.
    return Sweep(read_sweep(file, json.loads(paths.read_bytes()) if paths else {}))


def sweep(
    file: File,
    out: Out = None,
    resume: Resume = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list the trials.")] = False,
    address: Annotated[
        str | None,
        typer.Option(envvar="RAY_ADDRESS", help="A running cluster: auto, or HOST:PORT."),
    ] = None,
    nodes: Nodes = None,
    storage: Annotated[str | None, typer.Option(hidden=True)] = None,
    paths: Annotated[Path | None, typer.Option(hidden=True)] = None,
) -> None:
    """Run a sweep on Ray Tune. Its folder is runs/NAME unless --out is given."""
    from mrfil_ray.cli.sweep_display import list_trials, watch_sweep

    if nodes and nodes > 1 and not address:
        raise UserError("--nodes needs a cluster. Give its --address.")
    plans = checked(file, paths)
    if dry_run:
        return list_trials(plans, address)
    where = out or (file.stem if storage else f"runs/{file.stem}")
    if storage and "://" not in where and not where.startswith(("/", "~")):
        base, mark, query = storage.partition("?")
        where = f"{base.rstrip('/')}/{where}{mark}{query}"
    raise typer.Exit(watch_sweep(plans, where, resume, address, nodes or 1))


def submit(
    cluster: Annotated[Path, typer.Argument(exists=True, help="The file that `ray up` was given.")],
    file: File,
    out: Out = None,
    resume: Resume = False,
    nodes: Nodes = None,
    tmux: Annotated[bool, typer.Option("--tmux", help="Keep running after this exits.")] = False,
) -> None:
    """Send a sweep, with its demonstrations and code as they are now, to a cluster and run it."""
    from mrfil_ray.experiments import launcher

    arguments = [*([f"--out={out}"] if out else []), *([f"--nodes={nodes}"] if nodes else [])]
    arguments += ["--resume"] if resume else []
    raise typer.Exit(launcher.submit(cluster, checked(file).file, arguments, tmux, typer.echo))


def report(
    folder: Annotated[
        str, typer.Argument(metavar="DIR", help="A run or a sweep, finished or not.")
    ],
) -> None:
    """Write DIR/report.html and DIR/results.csv."""
    from contextlib import closing

    from mrfil_ray.cli.results_display import conclude
    from mrfil_ray.cli.terminal import console
    from mrfil_ray.experiments.storage import Storage

    with closing(Storage(folder)) as storage:
        conclude(console(), storage)
