"""The earlier runs that a run starts from, and whether their steps fit it."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from mrfil_ray.agents.methods import METHODS, method
from mrfil_ray.data.wording import Finding
from mrfil_ray.envs import EnvSpec
from mrfil_ray.errors import UserError
from mrfil_ray.runs.config_file import read_config
from mrfil_ray.settings import RunSettings

REUSED, LAST_FILE = "reused", "last.onnx"


def oldest_first(settings: RunSettings) -> list[Path]:
    """By when each last trained, and within one second as they were named."""

    def updated(run: Path) -> float:
        with suppress(OSError, ValueError, KeyError):
            return float(json.loads((run / "summary.json").read_bytes())["updated"])
        return 0

    return sorted(map(Path, settings.from_runs), key=updated)


def policy_source(settings: RunSettings) -> Path | None:
    """The run whose policy this one goes on from. That of `bc` is always its own clone."""
    runs = [run for run in oldest_first(settings) if (run / LAST_FILE).exists()]
    return runs[-1] if runs and settings.algo != "bc" else None


def check_sources(settings: RunSettings, env_spec: EnvSpec) -> Iterator[Finding]:
    if settings.from_runs and settings.algo == "fail":
        raise UserError("fail learns each time step from its own roll-ins. Leave out --from.")
    for run in oldest_first(settings):
        config = read_config(run)
        if difference := EnvSpec.of_facts(config["environment"]).difference(env_spec):
            raise UserError(f"The steps of {run} are from other spaces: the {difference}.")
        if not any(path.stat().st_size for path in run.glob("*/*.bin")):
            raise UserError(f"{run} holds no step to reuse.")
        if METHODS[settings.algo].learns_from == "labels" != method(config["algo"]).learns_from:
            raise UserError(f"{settings.algo} needs an expert's labels, and {run} has none.")
        rates = config.get("control_hz"), settings.control_hz
        if config["env"] != settings.env:
            text = f"The steps of {run} were taken on {config['env']}, not {settings.env}."
            yield Finding("warning", text)
        elif all(rates) and rates[0] != rates[1]:
            yield Finding("warning", f"The steps of {run} were taken at {rates[0]:g} Hz.")
    if source := policy_source(settings):
        yield Finding("note", f"The policy goes on from {source / LAST_FILE}.")
