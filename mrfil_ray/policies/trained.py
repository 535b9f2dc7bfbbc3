"""A run's policy, for use in a control loop. It loads neither torch nor Ray."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from mrfil_ray.envs import EnvSpec
from mrfil_ray.envs.actions import joined
from mrfil_ray.errors import UserError
from mrfil_ray.images import as_frame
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
        self.env: EnvSpec | None = None
        with suppress(OSError, yaml.YAMLError, KeyError, TypeError):  # It may not be a run's.
            self.env = EnvSpec.of_facts(yaml.safe_load(config.read_bytes())["environment"])

    def reset(self) -> None:
        """Call at each episode's start. It clears what the policy carries from step to step."""
        self.step = 0

    def act(self, observation: Any) -> Any:
        """From an observation as the environment gives it, to a flat action in its units.

        That of a `Discrete` space is a whole number.
        """
        frames = {name: self.frame(observation, name) for name in self.policy.cameras}
        flat = self.vector(observation) if self.policy.width else np.zeros(0, np.float32)
        if len(flat) != self.policy.width or not np.isfinite(flat).all():
            raise UserError(f"The policy takes {self.policy.width} finite numbers, not {flat}.")
        action = self.policy(flat, self.step, frames)
        self.step += 1
        return int(action[0]) if self.policy.scalar_action else action

    def frame(self, observation: Any, name: str) -> np.ndarray:
        keyed, shape = isinstance(observation, Mapping | tuple), self.policy.cameras[name]
        frame = as_frame(part_at(observation, name) if keyed else observation)
        if frame.shape != shape or frame.dtype != np.uint8:
            raise UserError(
                f"The policy takes '{name}' as uint8 of shape {shape}, not {frame.dtype} of "
                f"shape {frame.shape}."
            )
        return frame

    def vector(self, observation: Any) -> np.ndarray:
        keys = list(self.env.layout if self.env else ())
        if isinstance(observation, Mapping) and not keys:
            raise UserError(
                "No config.yaml beside the policy says in which order to join a Dict "
                "observation. Give it as one row."
            )
        keyed = isinstance(observation, Mapping) or (isinstance(observation, tuple) and keys)
        flat = joined([part_at(observation, key) for key in keys] if keyed else [observation])
        raw = self.env and self.env.levels and len(flat) == sum(self.env.raw_layout.values())
        return self.env.one_hot(flat) if self.env and raw else flat


def part_at(observation: Any, key: str) -> Any:
    """A slash in a key is its own, or else leads into a nested Dict or Tuple."""
    if isinstance(observation, Mapping) and key in observation:
        return observation[key]
    try:
        for name in key.split("/"):
            observation = observation[name if isinstance(observation, Mapping) else int(name)]
    except LookupError, ValueError, TypeError:
        raise UserError(f"The observation lacks '{key}', which the policy takes.") from None
    return observation
