"""A run's policy, for use in a control loop. It loads neither torch nor Ray."""

from collections.abc import Mapping
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from mrfil_ray.errors import UserError
from mrfil_ray.policies.load import POLICY_FILE, open_onnx


class TrainedPolicy:
    """From a run's folder, which gives its policy.onnx, or from any of its ONNX files."""

    def __init__(self, path: str | Path) -> None:
        path = Path(path).expanduser()
        path = path / POLICY_FILE if path.is_dir() else path
        if not path.is_file():
            raise UserError(f"No policy at '{path}'. Give a run's folder or an ONNX file.")
        self.policy, self.step = open_onnx(path), 0
        config = path.with_name("config.yaml")
        self.keys: list[str] = []
        """Those of a Dict observation, in the order in which the run joined them."""
        with suppress(OSError, yaml.YAMLError, KeyError, TypeError):  # It may not be a run's.
            self.keys = list(yaml.safe_load(config.read_bytes())["environment"]["layout"])

    def reset(self) -> None:
        """Call at each episode's start. It clears what the policy carries from step to step."""
        self.step = 0

    def act(self, observation: Any) -> np.ndarray:
        """From an observation as the environment gives it, to a flat action in its units."""
        if isinstance(observation, Mapping):
            observation = np.concatenate([np.ravel(part) for part in self.parts(observation)])
        flat, width = np.asarray(observation, np.float32).ravel(), self.policy.input.shape[-1]
        if len(flat) != width or not np.isfinite(flat).all():
            raise UserError(f"The policy takes {width} finite numbers, not {flat}.")
        action = self.policy(flat, self.step)
        self.step += 1
        return action

    def parts(self, observation: Mapping[str, Any]) -> list[Any]:
        if not self.keys:
            raise UserError(
                "No config.yaml beside the policy says in which order to join a Dict "
                "observation. Give it as one row."
            )
        try:
            return [part_at(observation, key) for key in self.keys]
        except KeyError as error:
            raise UserError(
                f"The observation lacks {error}. The policy takes {self.keys}."
            ) from None


def part_at(observation: Any, key: str) -> Any:
    """A slash in a key is its own, or else leads into a nested Dict."""
    if key in observation:
        return observation[key]
    return reduce(lambda part, name: part[name], key.split("/"), observation)
