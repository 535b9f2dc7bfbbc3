"""A policy as an ONNX file, with everything between the raw observation and the action inside.

A policy is traced once. Later exports only put its present weights into that graph, so whatever
learning changes must be in its `state_dict`. A policy declares any `state_size` and `noise_size`.
"""

import io
import warnings
from collections.abc import Hashable, Mapping
from weakref import WeakKeyDictionary

import onnx
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from mrfil_ray.envs import EnvSpec
from mrfil_ray.nets.policy import TimedPolicy
from mrfil_ray.runs.joining import ENCODING

OPSET = 17
"""ONNX Runtime 1.16 opens it."""

traced: WeakKeyDictionary[nn.Module, dict[Hashable, onnx.ModelProto | None]] = WeakKeyDictionary()


class Acting(nn.Module):
    """A policy with the file's inputs and outputs, which are named by `names`."""

    def __init__(self, policy: nn.Module, names: list[str], scalar_action: bool) -> None:
        super().__init__()
        self.policy, self.names, self.training = policy, names, policy.training
        self.scalar_action = scalar_action

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        given = dict(zip(self.names, inputs, strict=True))
        state = given.get("state", given.get("step"))
        noise = [given["noise"]] if "noise" in given else []
        action, next_state = self.policy(given["observation"], state, *noise)
        action = action[:, 0].long() if self.scalar_action else action
        return (action, next_state) if "state" in given else (action,)


def export_policy(policy: nn.Module, env: EnvSpec) -> bytes:
    """`observation` in and `action` out, with `step` or `state` in and `next_state` out as needed.

    Equal weights give equal bytes.
    """
    content = export(policy, env, sampling=False)
    assert content is not None
    return content


def export_sampler(policy: nn.Module, env: EnvSpec) -> bytes | None:
    """The same, drawing its action with standard normal `noise`. None if it is deterministic."""
    return export(policy, env, sampling=True)


def export(policy: nn.Module, env: EnvSpec, sampling: bool) -> bytes | None:
    weights = policy.state_dict(prefix="policy.")
    key = sampling, *((name, weight.shape) for name, weight in weights.items())
    if key not in (models := traced.setdefault(policy, {})):
        models[key] = trace(policy, env, sampling)
    if (model := models[key]) is None:
        return None
    for stored in model.graph.initializer:
        stored.CopyFrom(
            onnx.numpy_helper.from_array(weights[stored.name].cpu().numpy(), stored.name)
        )
    return bytes(model.SerializeToString(deterministic=True))


@torch.no_grad()
def trace(policy: nn.Module, env: EnvSpec, sampling: bool) -> onnx.ModelProto | None:
    zeros = next(policy.parameters()).new_zeros
    inputs, outputs = {"observation": zeros(2, env.states)}, ["action"]
    if isinstance(policy, TimedPolicy):
        inputs["step"] = zeros(2, dtype=torch.int64)
    elif state_size := getattr(policy, "state_size", 0):
        inputs["state"], outputs = zeros(2, state_size), ["action", "next_state"]
    if sampling:
        if not (noise_size := getattr(policy, "noise_size", 0)):
            return None
        inputs["noise"] = zeros(2, noise_size)
    with warnings.catch_warnings():
        # A branch on a tensor's value would be fixed as it was taken now.
        warnings.simplefilter("error", torch.jit.TracerWarning)
        return as_onnx(Acting(policy, list(inputs), env.scalar_action), inputs, outputs)


def export_encoder(encoder: nn.Module, cameras: Mapping[str, tuple[int, ...]]) -> bytes:
    inputs = {name: torch.zeros(2, *shape, dtype=torch.uint8) for name, shape in cameras.items()}
    with warnings.catch_warnings(action="ignore"):  # Public models branch on their input's size.
        return bytes(as_onnx(encoder, inputs, [ENCODING]).SerializeToString(deterministic=True))


@torch.no_grad()
def as_onnx(module: nn.Module, inputs: dict[str, Tensor], outputs: list[str]) -> onnx.ModelProto:
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        torch.onnx.export(
            module,
            tuple(inputs.values()),
            file,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes={name: {0: "batch"} for name in (*inputs, *outputs)},
            opset_version=OPSET,
            # The newer exporter takes seconds, and writes stack traces into the file.
            dynamo=False,
            # These two keep each weight by its name, neither folded nor merged with an equal one.
            do_constant_folding=False,
            keep_initializers_as_inputs=True,
        )
    model = onnx.load_from_string(file.getvalue())
    kept = [value for value in model.graph.input if value.name in inputs]
    del model.graph.input[:]
    model.graph.input.extend(kept)
    examples = tree_leaves(module(*inputs.values()))
    for value, example in zip(model.graph.output, examples, strict=True):
        # The exporter loses track of some outputs' widths.
        for dim, size in zip(value.type.tensor_type.shape.dim[1:], example.shape[1:], strict=True):
            dim.dim_value = size
    return model
