"""The `mrfil` command."""

import gc
import os
import sys
from collections.abc import Sequence

import typer

from mrfil_ray.cli import demos, evaluate, sweep, train
from mrfil_ray.errors import RunError, UserError

app = typer.Typer(
    help="Imitation learning for when environment steps are expensive.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    train.train,
    evaluate.evaluate,
    sweep.sweep,
    sweep.submit,
    sweep.report,
    train.settings,
):
    app.command()(command)
app.add_typer(demos.app, name="demos")


def main(arguments: Sequence[str] | None = None) -> None:
    sys.path.append(os.getcwd())  # For module:Id and module:function.
    gc.set_threshold(50_000)  # The default spends a second on importing torch and Ray.
    try:
        app(arguments, prog_name="mrfil")
    except (UserError, RunError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UserError) else 1)
