"""Options that several commands share. Their help comes from the settings' declarations."""

from typing import Annotated, Any

import typer

from mrfil_ray.agents.methods import METHODS, DAggerSettings
from mrfil_ray.errors import UserError
from mrfil_ray.settings.parsing import parse_pairs


def setting(name: str, metavar: str, more: str = "") -> Any:
    meaning = DAggerSettings.model_fields[name].description
    return typer.Option(
        help=f"{meaning} {more}".replace("`", "").strip(), metavar=metavar, show_default=False
    )


def pairs(flag: str, meaning: str, metavar: str = "KEY=VALUE") -> Any:
    return typer.Option(
        flag, help=f"{meaning} May be repeated.", metavar=metavar, show_default=False
    )


Task = Annotated[str | None, setting("task", "NAME")]
Env = Annotated[str | None, setting("env", "ID")]
Algo = Annotated[str | None, setting("algo", "NAME", f"One of {', '.join(METHODS)}.")]
KeepOneIn = Annotated[int | None, setting("keep_one_in", "K")]
DemoEpisodes = Annotated[int | None, setting("demo_episodes", "N")]
EnvArgs = Annotated[list[str] | None, pairs("--env-arg", "An argument for the environment.")]
Set = Annotated[list[str] | None, pairs("--set", "Any setting: see 'mrfil settings'.")]
Columns = Annotated[
    list[str] | None,
    pairs("--columns", "Columns or keys, as in observations=x,y or episode=run.", "ROLE=NAMES"),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Resume = Annotated[bool, typer.Option("--resume", help="Go on with what is in --out.")]


def gather(
    sets: list[str] | None = None,
    env_args: list[str] | None = None,
    columns: list[str] | None = None,
    **options: Any,
) -> dict[str, Any]:
    """The settings that were given, by whichever option."""
    given = {key.replace("-", "_"): value for key, value in parse_pairs(sets or []).items()}
    options["env_args"] = parse_pairs(env_args or []) or None
    options["columns"] = {
        role: names for role, _, names in (c.partition("=") for c in columns or [])
    } or None
    for name, value in options.items():
        if value is not None and given.setdefault(name, value) != value:
            raise UserError(f"{name} is given twice, as {value} and as {given[name]}.")
    return given
