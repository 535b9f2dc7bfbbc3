"""Reading a run's config.yaml."""

from pathlib import Path
from typing import Any

import yaml

from mrfil_ray.errors import UserError

FORMAT_VERSION = 4
OLDEST_FORMAT = 3


def read_config(run: Path) -> dict[str, Any]:
    if not (path := run / "config.yaml").exists():
        raise UserError(f"{run} is not a run's folder: it has no config.yaml.")
    try:
        config = dict(yaml.load(path.read_bytes(), yaml.CSafeLoader))
        found = config["format_version"]
    except (yaml.YAMLError, KeyError, TypeError, ValueError) as error:
        raise UserError(f"{path} is damaged ({error}).") from None
    if found not in range(OLDEST_FORMAT, FORMAT_VERSION + 1):
        raise UserError(
            f"{run} has format version {found}, and this release opens versions "
            f"{OLDEST_FORMAT} to {FORMAT_VERSION}. For a later one, upgrade mrfil-ray."
        )
    return config
