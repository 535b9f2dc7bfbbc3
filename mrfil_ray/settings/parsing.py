"""From what a user typed to checked settings, or to one message about what is wrong."""

import difflib
import re
from collections.abc import Iterable, Mapping
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError

from mrfil_ray.errors import UserError


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence with the nearest known word or, if they are few, with all of them."""
    known = list(known)
    if close := difflib.get_close_matches(str(word).lower(), known, n=1):
        return f"Did you mean '{close[0]}'?"
    return f"Choose from {', '.join(known)}." if len(known) <= 20 else "See docs/settings.md."


def validated[Model: BaseModel](model: type[Model], values: Mapping[str, Any]) -> Model:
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


def as_written(loader: Loader, node: Any) -> Any:
    """YAML 1.1 would make a date of 2027-01-04, 750 of 12:30 and 10 of a serial number 0012."""
    if node.tag.endswith("timestamp") or re.search(r":|^0[\d_]+$", node.value):
        return loader.construct_scalar(node)
    return yaml.SafeLoader.yaml_constructors[node.tag](loader, node)


for kind in ("timestamp", "int", "float"):
    Loader.add_constructor(f"tag:yaml.org,2002:{kind}", as_written)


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
