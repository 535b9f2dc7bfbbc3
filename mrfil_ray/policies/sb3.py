"""Stable-Baselines3 zips (SAC, TQC, TD3, DDPG, PPO, A2C), read without that library or pickle."""

import base64
import io
import json
import pickletools
import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mrfil_ray.envs import EnvSpec
from mrfil_ray.errors import UserError
from mrfil_ray.policies.onnx_graph import Layer, Network, to_onnx

MAX_BYTES = 2**30
CRITIC = "critic.optimizer.pth"
ACTIVATIONS = {"ReLU": "Relu", "Tanh": "Tanh", "ELU": "Elu", "LeakyReLU": "LeakyRelu"}
OWN_WAY = "Load it with Stable-Baselines3 in a function of your own, and give module:function."


def read_zip(path: Path, env: EnvSpec) -> bytes:
    """The deterministic policy, as ONNX."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise UserError("it declares more than the limit of 1 GiB.")
            data, weights = json.loads(archive.read("data")), tensors(archive, "policy.pth")
            critic = tensors(archive, CRITIC) if CRITIC in archive.namelist() else {}
        if normalised(path, data, critic, env):
            raise UserError(
                "it seems to have been trained under VecNormalize, whose statistics lie in a "
                f"separate pickle, and acts wrongly without them. {OWN_WAY}"
            )
        return to_onnx(network(data, {name: w.numpy() for name, w in weights.items()}, env))
    except UserError as error:
        raise UserError(f"Cannot use {path}: {error}") from None
    except Exception as error:
        cause = str(error).splitlines()[0][:100]
        raise UserError(f"{path} is not a whole Stable-Baselines3 zip ({cause}).") from None


def tensors(archive: zipfile.ZipFile, name: str) -> Any:
    return torch.load(io.BytesIO(archive.read(name)), map_location="cpu", weights_only=True)


def layers(weights: dict[str, np.ndarray], *prefixes: str) -> list[Layer]:
    names = [
        n for prefix in prefixes for n in weights if re.fullmatch(rf"{prefix}(\.\d+)?\.weight", n)
    ]
    return [(weights[name].T, weights[name.removesuffix("weight") + "bias"]) for name in names]


def network(data: dict[str, Any], weights: dict[str, np.ndarray], env: EnvSpec) -> Network:
    options = data.get("policy_kwargs") or {}
    on_policy = "action_net.weight" in weights
    if on_policy:
        stack = layers(
            weights, "mlp_extractor.shared_net", "mlp_extractor.policy_net", "action_net"
        )
    else:
        stack = layers(weights, "actor.latent_pi", "actor.mu")
    unusual = "features_extractor_class" in options or any("lstm" in name for name in weights)
    if not stack or unusual or "Box" not in data["action_space"][":type:"]:
        raise UserError(f"only plain MLP policies with Box actions are read. {OWN_WAY}")
    named = re.findall(r"(\w+)'>", str(options.get("activation_fn", "")))
    activation = named[-1] if named else "Tanh" if on_policy else "ReLU"
    if activation not in ACTIVATIONS:
        raise UserError(f"its activation, {activation}, is not read. {OWN_WAY}")
    order = re.findall(r"'([^']+)'[:,] Box", str(data["observation_space"].get("spaces", "")))
    if order and env.layout and order != list(env.layout):
        raise UserError(f"it observes {order}, but the environment gives {list(env.layout)}.")
    low, high = (twin(data["action_space"], key, getattr(env, key)) for key in ("low", "high"))
    clips_mean = "actor.log_std" in weights and float(options.get("clip_mean", 2))
    return Network(
        stack,
        low,
        high,
        ACTIVATIONS[activation],
        squashed=not on_policy or str(options.get("squash_output")) == "True",
        mean_limit=clips_mean or np.inf,
    )


def twin(space: dict[str, str], key: str, default: np.ndarray) -> np.ndarray:
    """An array from the readable text beside its pickle, unless NumPy shortened that."""
    if "..." in (text := space.get(key, "...")):
        return default
    return np.array(re.sub(r"[\[\]]", " ", text).split(), np.float32)


def stored_array(field: dict[str, str]) -> np.ndarray | None:
    """The floats inside a pickled array, found by reading its opcodes and running none."""
    arguments = [arg for _, arg, _ in pickletools.genops(base64.b64decode(field[":serialized:"]))]
    kinds = [arg for arg in arguments if arg in ("f4", "f8")]
    blobs = [arg for arg in arguments if isinstance(arg, bytes | bytearray) and len(arg) > 1]
    return np.frombuffer(blobs[0], str(kinds[0])) if len(blobs) == 1 and kinds else None


def normalised(path: Path, data: dict[str, Any], critic: dict[str, Any], env: EnvSpec) -> bool:
    """No field says so. The evidence is files beside the zip, and what training left in it."""
    beside = [*path.parent.glob("*.pkl"), *path.with_suffix("").glob("*.pkl")]
    if any(re.search(r"vec_?norm|obs_rms", file.name.lower()) for file in beside):
        return True
    if not data.get("_last_original_obs") or not data.get("_last_obs"):
        return False
    seen, original = stored_array(data["_last_obs"]), stored_array(data["_last_original_obs"])
    if seen is not None and original is not None and np.array_equal(seen, original):
        return False  # Only rewards were normalised.
    if "n_steps" in data and "buffer_size" not in data:
        return True  # On-policy methods keep the original only under VecNormalize.
    if seen is None or original is None:
        return False
    if seen.dtype != original.dtype:
        return True
    # Without VecNormalize, `original` is the observation one step before `seen`.
    if len(seen) % env.states:
        return False
    seen, original = seen.reshape(-1, env.states), original.reshape(-1, env.states)
    bounds = env.observation_low - 1e-3, env.observation_high + 1e-3
    if (seen != seen.clip(*bounds)).any() and (original == original.clip(*bounds)).all():
        return True
    return standardised(critic, env.states) and np.abs(seen - original).mean() > 0.25


def standardised(critic: dict[str, Any], states: int) -> bool:
    """Whether every input of the critic had about unit size during training.

    In Adam's second moments, the ratio of a first-layer weight's to its bias's estimates the
    mean square of that weight's input.
    """
    if len(moments := [entry["exp_avg_sq"] for entry in critic.get("state", {}).values()]) < 2:
        return False
    sizes = (moments[0].sum(0) / moments[1].sum()).sqrt()[:states]
    return bool(sizes.min() > 0.3 and sizes.max() < min(2, 3 * sizes.min()))
