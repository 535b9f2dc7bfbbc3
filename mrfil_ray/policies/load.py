"""One callable from any way of naming a policy."""

import pkgutil
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from mrfil_ray.envs import FlatEnv
from mrfil_ray.envs.calls import guarded
from mrfil_ray.envs.cameras import NO_FRAMES, Shots
from mrfil_ray.envs.given import name_of
from mrfil_ray.errors import UserError
from mrfil_ray.runtime import open_session

Policy = Callable[[np.ndarray, int], np.ndarray]
"""From a flat observation and the episode's step number to a flat action."""
POLICY_FILE, SAMPLER_FILE = "policy.onnx", "sampler.onnx"


class OnnxPolicy:
    """One with a `state` input carries it from call to call, from zeros at step 0."""

    def __init__(self, model: bytes | Path, seed: int = 0) -> None:
        self.session = open_session(model)
        inputs = self.session.get_inputs()
        self.cameras = {each.name: tuple(each.shape[1:]) for each in inputs if "uint8" in each.type}
        self.input = None if inputs[0].name in self.cameras else inputs[0]
        self.width = self.input.shape[-1] if self.input else 0
        """The columns that it takes, or a name if it does not say."""
        self.others = {other.name: other for other in inputs[1:] if other.name not in self.cameras}
        outputs = {output.name: output for output in self.session.get_outputs()}
        self.output = ["action"] if "action" in outputs else list(outputs)[:1]
        self.scalar_action = "int" in outputs[self.output[0]].type
        self.state: list[np.ndarray] = []
        if "state" in self.others:
            self.output.append("next_state")
        self.dtype = np.float64 if "double" in inputs[0].type else np.float32
        self.shape = (1, -1) if len(inputs[0].shape) > 1 else (-1,)
        self.rng = np.random.default_rng(seed)

    def on(self, env: FlatEnv) -> Policy:
        """It is given the environment's own vectors and frames, and not a run's encoding."""
        columns = env.env_spec.columns
        return lambda observation, step: self(observation[:columns], step, env.frames)

    def __call__(self, observation: np.ndarray, step: int, frames: Shots = NO_FRAMES) -> np.ndarray:
        feed = {name: frames[name][None] for name in self.cameras}
        if self.input:
            feed[self.input.name] = observation.astype(self.dtype, copy=False).reshape(self.shape)
        if "step" in self.others:
            feed["step"] = np.array([step])
        if "noise" in self.others:
            feed["noise"] = self.rng.standard_normal((1, self.others["noise"].shape[1]), np.float32)
        if "state" in self.others:
            zeros = np.zeros((1, self.others["state"].shape[1]), np.float32)
            feed["state"] = self.state[0] if step and self.state else zeros
        action, *self.state = self.session.run(self.output, feed)
        return np.asarray(action, np.result_type(action, np.float32)).ravel()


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
    states, actions, cameras = env.env_spec.columns, len(env.env_spec.low), env.env_spec.cameras
    if isinstance(width := policy.width, int) and width != states:
        raise UserError(f"{path} takes {width} observation columns. The environment has {states}.")
    if not policy.cameras.items() <= cameras.items():
        raise UserError(f"{path} takes the cameras {policy.cameras}, and is given {cameras}.")
    frames = {name: np.zeros(shape, np.uint8) for name, shape in cameras.items()}
    try:
        given = len(policy(np.zeros(states, np.float32), 0, frames))
    except Exception as error:
        raise UserError(f"{path} does not run on one observation alone: {error}") from None
    if given != actions:
        raise UserError(f"{path} gives {given} action columns. The environment takes {actions}.")
    return policy.on(env)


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
    size = len(env.env_spec.low)

    def policy(observation: np.ndarray, step: int) -> np.ndarray:
        seen = env.seen.observation(observation, env.frames)
        action = guarded("policy", "function", lambda: env.acted.row(function(seen)))
        if action.size != size:
            raise UserError(f"'{name}' gave {action.size} numbers. The environment takes {size}.")
        return action

    return policy
