"""Stable-Baselines3 zips (SAC, TQC, TD3, DDPG, PPO, A2C), read without that library or pickle.

A zip holds weights, and names the code around them. Only code that is known here is accepted.
"""

import base64
import json
import math
import pickletools
import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mrfil_ray.envs import EnvSpec
from mrfil_ray.errors import UserError
from mrfil_ray.policies.weights import read_weights

MAX_BYTES = 2**30
CRITIC = "critic.optimizer.pth"
POLICY_MODULES = r"stable_baselines3\.(common|sac|td3)\.policies|sb3_contrib\.tqc\.policies"
FLATTENING = r"<class 'stable_baselines3\.common\.torch_layers\.(Flatten|Combined)Extractor'>"
ACTIVATION = r"<class 'torch\.nn\.modules\.activation\.(\w+)'>"
READ_OPTIONS = {"activation_fn", "clip_mean", "features_extractor_class", "squash_output"}
IDLE_OPTIONS = {
    *("net_arch", "ortho_init", "optimizer_class", "optimizer_kwargs", "device"),
    *("use_sde", "sde_net_arch", "log_std_init", "full_std", "use_expln"),
    *("n_critics", "n_quantiles", "share_features_extractor"),
    *("features_extractor_kwargs", "normalize_images"),
}
"""Keys of `policy_kwargs` that, given the weights, change no deterministic action."""
OWN_WAY = "Load it with Stable-Baselines3 in a function of your own, and give module:function."


class ZipPolicy:
    """The deterministic policy. Raises a `UserError` for one that it would not reproduce."""

    def __init__(self, data: dict[str, Any], weights: dict[str, Tensor], env: EnvSpec) -> None:
        options = data.get("policy_kwargs") or {}
        check_code(data, options, weights)
        on_policy = "action_net.weight" in weights
        parts = r"mlp_extractor\.(shared|policy)_net|action_net|actor\.(latent_pi|mu)"
        self.layers = [
            (weight.float(), weights[name.removesuffix("weight") + "bias"].float())
            for name, weight in weights.items()
            if re.fullmatch(rf"({parts})(\.\d+)?\.weight", name)
        ]
        check_spaces(data, self.layers[0][0].shape[1], len(self.layers[-1][1]), env)
        self.activation = activation(options, nn.Tanh if on_policy else nn.ReLU)
        self.squashed = not on_policy or str(options.get("squash_output")) == "True"
        uses_sde = "actor.log_std" in weights
        self.mean_limit = (uses_sde and float(options.get("clip_mean", 2))) or math.inf
        self.low, self.high, self.counts = env.low, env.high, logit_counts(data, env)

    def __call__(self, observation: np.ndarray, step: int) -> np.ndarray:
        x = torch.tensor(observation[None], dtype=torch.float32)
        for layer in self.layers[:-1]:
            x = self.activation(F.linear(x, *layer))
        action = F.linear(x, *self.layers[-1])[0].clamp(-self.mean_limit, self.mean_limit).numpy()
        if self.counts:
            groups = np.split(action, np.cumsum(self.counts)[:-1])
            action = self.low + [g.argmax() if len(g) > 1 else g[0] > 0 for g in groups]
        elif self.squashed:
            action = self.low + (np.tanh(action) + 1) / 2 * (self.high - self.low)
        return action.clip(self.low, self.high)


def read_zip(path: Path, env: EnvSpec) -> ZipPolicy:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise UserError("it declares more than the limit of 1 GiB.")
            data = json.loads(archive.read("data"))
            weights = read_weights(archive.read("policy.pth"))
            critic = read_weights(archive.read(CRITIC)) if CRITIC in archive.namelist() else {}
        policy = ZipPolicy(data, weights, env)
        if sign := sign_of_normalising(path, data, critic, env):
            raise UserError(
                f"it may have been trained under VecNormalize: {sign}. It would then act wrongly "
                f"without the statistics, which lie in a separate pickle. {OWN_WAY}"
            )
        return policy
    except UserError as error:
        raise UserError(f"Cannot use {path}: {error}") from None
    except Exception as error:
        cause = str(error).splitlines()[0][:100]
        raise UserError(f"{path} is not a whole Stable-Baselines3 zip ({cause}).") from None


def check_code(data: dict[str, Any], options: dict[str, Any], weights: dict[str, Tensor]) -> None:
    if not re.fullmatch(POLICY_MODULES, module := data["policy_class"].get("__module__", "")):
        raise UserError(f"its policy is a class from {module}, which is not read. {OWN_WAY}")
    extractor = options.get("features_extractor_class")
    if (extractor and not re.fullmatch(FLATTENING, extractor)) or any(
        "features_extractor" in name for name in weights
    ):
        raise UserError(f"it has a features extractor, and only plain MLPs are read. {OWN_WAY}")
    if unknown := options.keys() - READ_OPTIONS - IDLE_OPTIONS - {":type:", ":serialized:"}:
        raise UserError(f"its policy has the option {min(unknown)}, which is not read. {OWN_WAY}")
    if any(name.endswith(".weight") and weight.ndim != 2 for name, weight in weights.items()):
        raise UserError(f"it has trained layers that are not linear ones. {OWN_WAY}")


def activation(options: dict[str, Any], default: type[nn.Module]) -> nn.Module:
    """The arguments of a lambda or a partial, and the body of a user's class, are in the pickle."""
    if "activation_fn" not in options:
        return default()
    if not (named := re.fullmatch(ACTIVATION, text := str(options["activation_fn"]))):
        raise UserError(f"its activation, {text}, is not a plain class of torch.nn. {OWN_WAY}")
    return getattr(nn, named[1])().eval()


def logit_counts(data: dict[str, Any], env: EnvSpec) -> list[int]:
    """Of each discrete action."""
    if "MultiBinary" in data["action_space"][":type:"]:
        return [1] * len(env.discrete)
    return [int(env.high[i] - env.low[i]) + 1 for i in env.discrete]


def check_spaces(data: dict[str, Any], inputs: int, outputs: int, env: EnvSpec) -> None:
    actions, wanted = data["action_space"], sum(logit_counts(data, env)) or len(env.low)
    if ("Box" in actions[":type:"]) == bool(env.discrete):
        kinds = ("continuous", "discrete") if env.discrete else ("discrete", "continuous")
        raise UserError("its actions are {}, and the environment's {}.".format(*kinds))
    if (inputs, outputs) != (env.states, wanted):
        raise UserError(
            f"it takes {inputs} observation columns and gives {outputs} action columns. "
            f"The environment has {env.states} and {wanted}."
        )
    order = re.findall(r"'([^']+)'[:,] Box", str(data["observation_space"].get("spaces", "")))
    if order and env.layout and order != list(env.layout):
        raise UserError(f"it observes {order}, but the environment gives {list(env.layout)}.")
    for key, bound in {"low": env.low, "high": env.high}.items():
        text = actions.get(key, "...")  # Readable beside the pickle, unless NumPy shortened it.
        if "..." not in text and not np.allclose(
            np.array(re.sub(r"[\[\]]", " ", text).split(), float), bound, rtol=1e-4
        ):
            raise UserError(
                f"its actions have the {key} bound {text}, and the environment's {bound}, "
                f"so it was trained through a wrapper or on another environment. {OWN_WAY}"
            )


def stored_observations(field: dict[str, str], count: int, env: EnvSpec) -> np.ndarray | None:
    """The `count` rows in a pickled array or dict of them, from its opcodes and running none."""
    arguments = [arg for _, arg, _ in pickletools.genops(base64.b64decode(field[":serialized:"]))]
    blobs = [arg for arg in arguments if isinstance(arg, bytes | bytearray) and len(arg) > 1]
    sizes = [env.states] if len(blobs) == 1 else list(env.layout.values())
    widths = [len(blob) / (count * size) for blob, size in zip(blobs, sizes, strict=False)]
    if len(blobs) != len(sizes) or not widths or not set(widths) <= {4, 8}:
        return None
    parts = (np.frombuffer(b, f"f{width:.0f}") for b, width in zip(blobs, widths, strict=True))
    return np.hstack([part.reshape(count, -1) for part in parts])


def sign_of_normalising(
    path: Path, data: dict[str, Any], critic: dict[str, Any], env: EnvSpec
) -> str | None:
    """Why the policy can't be taken to have seen raw observations, if it can't.

    No field says so. The evidence is files beside the zip, and what training left in it.
    """
    for file in [*path.parent.glob("*.pkl"), *path.with_suffix("").glob("*.pkl")]:
        if re.search(r"vec_?norm|obs_rms", file.name.lower()):
            return f"{file.name} lies beside it"
    fields = data.get("_last_obs"), data.get("_last_original_obs", {})
    if fields[1] is None:
        return None  # Training under VecNormalize always sets it.
    seen, original = (f and stored_observations(f, data["n_envs"], env) for f in fields)
    if not (isinstance(seen, np.ndarray) and isinstance(original, np.ndarray)):
        return "it lacks the last observation that would tell, as after load(env=...) and save"
    if np.array_equal(seen, original):
        return None  # Only rewards were normalised.
    if "buffer_size" not in data:
        return "it keeps an unnormalised observation, as on-policy methods do only then"
    # Without VecNormalize, `original` is the observation one step before `seen`.
    bounds = env.observation_low - 1e-3, env.observation_high + 1e-3
    outside = (seen != seen.clip(*bounds)).any() and (original == original.clip(*bounds)).all()
    far = abs(seen - original).mean() > 0.25
    if seen.dtype != original.dtype or outside or (far and not saw_raw_sizes(critic, env.states)):
        return "its last observation differs from the unnormalised one beside it"
    return None


def saw_raw_sizes(critic: dict[str, Any], states: int) -> bool:
    """Whether some varying input of the critic was far from unit size during training.

    In Adam's second moments, the ratio of a first-layer weight's to its bias's estimates the
    mean square of that weight's input.
    """
    moments = [entry.get("exp_avg_sq") for entry in critic.get("state", {}).values()]
    if len(moments) < 2 or moments[0] is None:
        return False
    sizes = (moments[0].sum(0) / moments[1].sum()).sqrt()[:states]
    sizes = sizes[sizes > 1e-3]  # Standardising takes a constant column to zero.
    return bool(len(sizes) and (sizes.min() < 0.3 or sizes.max() > min(2, 3 * sizes.min())))
