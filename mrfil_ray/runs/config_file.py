"""Reading a run's config.yaml."""

from pathlib import Path
from typing import Any

import numpy as np
import yaml

from mrfil_ray.envs import EnvSpec
from mrfil_ray.errors import UserError

FORMAT_VERSION = 4
OLDEST_FORMAT = 3
BOUNDS = ("observation_low", "observation_high", "low", "high")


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


def stored_spec(config: dict[str, Any]) -> EnvSpec:
    facts = config["environment"]
    low, high, *actions = (np.array(facts[name], np.float32) for name in BOUNDS)
    return EnvSpec(low, high, actions[0], actions[1], facts["layout"], facts["own_time_limit"])
