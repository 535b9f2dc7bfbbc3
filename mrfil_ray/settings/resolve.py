"""From what a user typed to checked settings, or to one message about what is wrong."""

import difflib
import re
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from mrfil_ray.errors import UserError
from mrfil_ray.settings.methods import METHODS, Method
from mrfil_ray.settings.run import RunSettings

Model = TypeVar("Model", bound=BaseModel)


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence with the nearest known word or, if they are few, with all of them."""
    known = list(known)
    if close := difflib.get_close_matches(str(word).lower(), known, n=1):
        return f"Did you mean '{close[0]}'?"
    return f"Choose from {', '.join(known)}." if len(known) <= 20 else "See docs/settings.md."


def method(algo: object) -> Method:
    if not isinstance(algo, str) or algo not in METHODS:
        raise UserError(f"Unknown method '{algo}'. {suggest(str(algo), METHODS)}")
    return METHODS[algo]


def check_names(names: Iterable[str], algo: str) -> None:
    fields = method(algo).settings.model_fields
    for name in names:
        if name in fields:
            continue
        if owners := [key for key, m in METHODS.items() if name in m.settings.model_fields]:
            raise UserError(f"'{name}' is a setting of {', '.join(owners)}, not of {algo}.")
        raise UserError(f"Unknown setting '{name}'. {suggest(name, fields)}")


def validated(model: type[Model], values: Mapping[str, Any]) -> Model:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        name = ".".join(str(part) for part in first["loc"] if part != "[key]")
        if first["type"] == "extra_forbidden":
            message = f"Unknown setting '{name}'. {suggest(name, model.model_fields)}"
        elif first["type"] == "missing":
            message = f"The setting '{name}' is missing."
        else:
            message = f"{name} cannot be {first['input']!r}: {first['msg'].lower()}."
        raise UserError(message) from None


def resolve(given: Mapping[str, Any]) -> RunSettings:
    """The method's defaults, overridden by `given`."""
    algo = given.get("algo", "mrfil")
    check_names(given, algo)
    settings = validated(METHODS[algo].settings, {**METHODS[algo].defaults, **given})
    if algo == "bc":  # It takes no step, whatever budget the methods beside it are given.
        settings = settings.model_copy(update={"steps": 0})
    if (settings.expert_return is None) != (settings.random_return is None):
        raise UserError("A score needs both expert_return and random_return.")
    if settings.expert_return is not None and settings.expert_return == settings.random_return:
        raise UserError("expert_return and random_return must differ.")
    return settings


class Loader(yaml.SafeLoader):
    """YAML as people type it: 1e-3 is a number, and a repeated key is a mistake."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        for i, key in enumerate(keys):
            if key in keys[:i]:
                raise yaml.MarkedYAMLError(
                    problem=f"'{key}' is given twice", problem_mark=node.value[i][0].start_mark
                )
        return super().construct_mapping(node, deep)


Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), "-+.0123456789"
)


def parse_yaml(text: str | bytes, where: str) -> Any:
    try:
        return yaml.load(text, Loader)
    except (yaml.YAMLError, RecursionError) as error:
        raise UserError(f"{where} is not valid YAML: {' '.join(str(error).split())}") from None


def parse_pairs(pairs: Iterable[str]) -> dict[str, Any]:
    """`KEY=VALUE` arguments, with values read as YAML."""
    parsed = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals:
            raise UserError(f"Expected KEY=VALUE, not '{pair}'.")
        parsed[key.strip()] = None if value == "None" else parse_yaml(value, f"'{pair}'")
    return parsed
