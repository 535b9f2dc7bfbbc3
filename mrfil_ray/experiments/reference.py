"""The reference of all settings, made from their declarations. docs/settings.md is its output."""

import inspect
import json
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel

from mrfil_ray.agents.methods import METHODS
from mrfil_ray.experiments.sweep_file import EarlyStopping, SweepOptions

HEAD = """# Settings

Give any setting as `--set KEY=VALUE`, as a key in a sweep file, or to `.imitation(KEY=VALUE)` in
Python. Values are YAML: `--set hidden=[256,256]`. `mrfil settings` prints this page.
"""


def shown(value: Any) -> str:
    return "" if value is None else f"`{value if isinstance(value, str) else json.dumps(value)}`"


def section(model: type[BaseModel], algos: list[str]) -> str:
    lines = [f"\n## {(model.__doc__ or '').rstrip('.')}\n"]
    if 0 < len(algos) < len(METHODS):
        lines.append(f"For {', '.join(f'`{algo}`' for algo in algos)}.\n")
    lines += ["| Setting | Default | Meaning |", "|---|---|---|"]
    for name in inspect.get_annotations(model):
        field = model.model_fields[name]
        own = [
            f"{a}: {shown(METHODS[a].defaults[name]) or 'none'}"
            for a in algos
            if name in METHODS[a].defaults
        ]
        meaning = field.description
        if get_origin(field.annotation) is Literal:
            meaning = f"{meaning} One of {', '.join(map(shown, get_args(field.annotation)))}."
        lines.append(
            f"| `{name}` | {'; '.join(filter(None, [shown(field.default), *own]))} | {meaning} |"
        )
    return "\n".join(lines) + "\n"


def reference() -> str:
    models: dict[type[BaseModel], list[str]] = {}
    for algo, method in METHODS.items():
        for model in reversed(method.settings.__mro__):
            if issubclass(model, BaseModel) and model is not BaseModel and model.model_fields:
                models.setdefault(model, []).append(algo)
    models |= {SweepOptions: [], EarlyStopping: []}
    return HEAD + "".join(section(model, algos) for model, algos in models.items())
