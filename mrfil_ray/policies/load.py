"""One callable from any way of naming a policy."""

import pkgutil
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from gymnasium import spaces

from mrfil_ray.envs import FlatEnv
from mrfil_ray.envs.calls import guarded
from mrfil_ray.envs.given import name_of
from mrfil_ray.errors import UserError

Policy = Callable[[np.ndarray, int], np.ndarray]
"""From a flat observation and the episode's step number to a flat action."""
POLICY_FILE, SAMPLER_FILE = "policy.onnx", "sampler.onnx"


class OnnxPolicy:
    """One with a `state` input carries it from call to call, from zeros at step 0."""

    def __init__(self, model: bytes | Path, seed: int = 0) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        self.session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        self.input, *others = self.session.get_inputs()
        self.others = {other.name: other for other in others}
        outputs = [output.name for output in self.session.get_outputs()]
        self.output = ["action"] if "action" in outputs else outputs[:1]
        self.state: list[np.ndarray] = []
        if "state" in self.others:
            self.output.append("next_state")
        self.dtype = np.float64 if "double" in self.input.type else np.float32
        self.shape = (1, -1) if len(self.input.shape) > 1 else (-1,)
        self.rng = np.random.default_rng(seed)

    def __call__(self, observation: np.ndarray, step: int) -> np.ndarray:
        feed = {self.input.name: observation.astype(self.dtype, copy=False).reshape(self.shape)}
        if "step" in self.others:
            feed["step"] = np.array([step])
        if "noise" in self.others:
            feed["noise"] = self.rng.standard_normal((1, self.others["noise"].shape[1]), np.float32)
        if "state" in self.others:
            zeros = np.zeros((1, self.others["state"].shape[1]), np.float32)
            feed["state"] = self.state[0] if step and self.state else zeros
        action, *self.state = self.session.run(self.output, feed)
        return np.asarray(action).ravel()


def load_policy(
    source: str | Callable[..., Any], env: FlatEnv, sample: bool = False, seed: int = 0
) -> Policy:
    """From ONNX, a run's folder, a Stable-Baselines3 zip, `module:function` or a callable."""
    if callable(source):
        return from_function(source, name_of(source, "expert"), env)
    path = Path(source).expanduser()
    if sample and not path.is_dir():
        raise UserError("Only a run's folder holds a Gaussian policy to sample from.")
    if path.is_dir():
        path /= SAMPLER_FILE if sample else POLICY_FILE
    elif not path.exists() and re.fullmatch(r"[\w.]+:[\w.]+", source):
        return from_function(imported(source), source, env)
    if not path.exists():
        raise UserError(
            f"No policy at '{path}'. Give an ONNX file, a run's folder, a Stable-Baselines3 zip "
            "or module:function."
        )
    if path.suffix.lower() == ".zip":
        from mrfil_ray.policies.sb3 import read_zip

        return read_zip(path, env.env_spec)
    policy = open_onnx(path, seed)
    states, actions = env.env_spec.states, len(env.env_spec.low)
    if isinstance(width := policy.input.shape[-1], int) and width != states:
        raise UserError(f"{path} takes {width} observation columns. The environment has {states}.")
    try:
        given = len(policy(np.zeros(states, np.float32), 0))
    except Exception as error:
        raise UserError(f"{path} does not run on one observation alone: {error}") from None
    if given != actions:
        raise UserError(f"{path} gives {given} action columns. The environment takes {actions}.")
    return policy


def open_onnx(path: Path, seed: int = 0) -> OnnxPolicy:
    try:
        return OnnxPolicy(path, seed)
    except Exception as error:
        raise UserError(f"{path} is not an ONNX model, or is damaged: {error}") from None


def imported(name: str) -> Any:
    try:
        function = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError, SystemExit) as error:
        raise UserError(f"Cannot load the policy '{name}': {error}.") from None
    if not callable(function):
        raise UserError(f"'{name}' is not a function.")
    return function


def from_function(function: Callable[..., Any], name: str, env: FlatEnv) -> Policy:
    """The function is handed observations as the environment gives them."""
    space, size = env.env.observation_space, len(env.env_spec.low)

    def policy(observation: np.ndarray, step: int) -> np.ndarray:
        seen = spaces.unflatten(space, observation.copy())
        action = np.asarray(guarded("policy", "function", function, seen), np.float32)
        if action.size != size:
            raise UserError(f"'{name}' gave {action.size} numbers. The environment takes {size}.")
        return action.ravel()

    return policy
