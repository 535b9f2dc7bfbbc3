"""The reference of all settings, made from their declarations. docs/settings.md is its output."""

import inspect
import json
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel

from mrfil_ray.agents.methods import METHODS
from mrfil_ray.agents.mrfil.settings import GAMMA_RANGE
from mrfil_ray.experiments.sweep_file import EarlyStopping, SweepOptions

HEAD = """# Settings

Give any setting as `--set KEY=VALUE`, as a key in a sweep file, or to `.imitation(KEY=VALUE)` in
Python. Values are YAML: `--set hidden=[256,256]`. `mrfil settings` prints this page.
For `mrfil`, a [gait](methods/mrfil.md#gaits) and a [directed task](methods/mrfil.md#directed-tasks)
each change some defaults. A run's `config.yaml` has those that it took.
"""
COMMON = (
    "algo",
    "task",
    "env",
    "env_args",
    "demos",
    "steps",
    "until_success",
    "seed",
    "eval_episodes",
    "from_runs",
    "control_hz",
    "task_reward",
    "memory",
    "termination",
    "learn_between_episodes",
    "tau",
    "gamma",
)
"""The settings that users need, which come before the rest."""


def shown(value: Any) -> str:
    return "" if value is None else f"`{value if isinstance(value, str) else json.dumps(value)}`"


def row(model: type[BaseModel], name: str, algos: list[str], note: str = "") -> str:
    field = model.model_fields[name]
    defaults = [shown(field.default)]
    for algo in algos:
        if name == "gamma" and METHODS[algo].adapts:
            least, most = GAMMA_RANGE
            defaults.append(f"{algo}: {least} to {most}, by how far a demonstrated step moves")
        elif name in METHODS[algo].defaults:
            defaults.append(f"{algo}: {shown(METHODS[algo].defaults[name]) or 'none'}")
    meaning = field.description
    if get_origin(field.annotation) is Literal:
        meaning = f"{meaning} One of {', '.join(map(shown, get_args(field.annotation)))}."
    return f"| `{name}` | {'; '.join(filter(None, defaults))} | {f'{meaning} {note}'.rstrip()} |"


def used_by(algos: list[str]) -> str:
    """Nothing, for settings that are not particular to some methods."""
    named = ", ".join(f"`{algo}`" for algo in algos)
    return f"For {named}." if 0 < len(algos) < len(METHODS) else ""


def section(title: str, note: str, rows: list[str]) -> str:
    table = "\n".join(["| Setting | Default | Meaning |", "|---|---|---|", *rows])
    return "\n" + "\n\n".join(filter(None, [f"## {title}", note, table])) + "\n"


def reference() -> str:
    models: dict[type[BaseModel], list[str]] = {}
    for algo, method in METHODS.items():
        for model in reversed(method.settings.__mro__):
            if issubclass(model, BaseModel) and model is not BaseModel and model.model_fields:
                models.setdefault(model, []).append(algo)
    models |= {SweepOptions: [], EarlyStopping: []}
    common, sections = dict.fromkeys(COMMON, ""), []
    for model, algos in models.items():
        rows = []
        for name in inspect.get_annotations(model):
            if name in COMMON and algos:
                common[name] = row(model, name, algos, used_by(algos))
            else:
                rows.append(row(model, name, algos))
        title = (model.__doc__ or "").rstrip(".")
        sections.append(section(title, used_by(algos), rows))
    note = "Most runs need no others. The rest are for unusual files, and for research."
    return HEAD + section("The settings to know", note, list(common.values())) + "".join(sections)
