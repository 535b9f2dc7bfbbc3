"""A policy as an ONNX file, with everything between the raw observation and the action inside.

A policy is traced once. Later exports only put its present weights into that graph, so whatever
learning changes must be in its `state_dict`. A policy declares any `state_size` and `noise_size`.
"""

import io
import warnings
from collections.abc import Hashable
from weakref import WeakKeyDictionary

import onnx
import torch
from torch import Tensor, nn

from mrfil_ray.nets.policy import TimedPolicy

OPSET = 17
"""ONNX Runtime 1.16 opens it."""

traced: WeakKeyDictionary[nn.Module, dict[Hashable, onnx.ModelProto | None]] = WeakKeyDictionary()


class Acting(nn.Module):
    """A policy with the file's inputs and outputs, which are named by `names`."""

    def __init__(self, policy: nn.Module, names: list[str]) -> None:
        super().__init__()
        self.policy, self.names, self.training = policy, names, policy.training

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        given = dict(zip(self.names, inputs, strict=True))
        state = given.get("state", given.get("step"))
        noise = [given["noise"]] if "noise" in given else []
        action, next_state = self.policy(given["observation"], state, *noise)
        return (action, next_state) if "state" in given else (action,)


def export_policy(policy: nn.Module, obs_size: int) -> bytes:
    """`observation` in and `action` out, with `step` or `state` in and `next_state` out as needed.

    Equal weights give equal bytes.
    """
    content = export(policy, obs_size, sampling=False)
    assert content is not None
    return content


def export_sampler(policy: nn.Module, obs_size: int) -> bytes | None:
    """The same, drawing its action with standard normal `noise`. None if it is deterministic."""
    return export(policy, obs_size, sampling=True)


def export(policy: nn.Module, obs_size: int, sampling: bool) -> bytes | None:
    weights = policy.state_dict(prefix="policy.")
    key = sampling, *((name, weight.shape) for name, weight in weights.items())
    if key not in (models := traced.setdefault(policy, {})):
        models[key] = trace(policy, obs_size, sampling)
    if (model := models[key]) is None:
        return None
    for stored in model.graph.initializer:
        stored.CopyFrom(
            onnx.numpy_helper.from_array(weights[stored.name].cpu().numpy(), stored.name)
        )
    return bytes(model.SerializeToString(deterministic=True))


@torch.no_grad()
def trace(policy: nn.Module, obs_size: int, sampling: bool) -> onnx.ModelProto | None:
    zeros = next(policy.parameters()).new_zeros
    inputs, outputs = {"observation": zeros(2, obs_size)}, ["action"]
    if isinstance(policy, TimedPolicy):
        inputs["step"] = zeros(2, dtype=torch.int64)
    elif state_size := getattr(policy, "state_size", 0):
        inputs["state"], outputs = zeros(2, state_size), ["action", "next_state"]
    if sampling:
        if not (noise_size := getattr(policy, "noise_size", 0)):
            return None
        inputs["noise"] = zeros(2, noise_size)
    acting, file = Acting(policy, list(inputs)), io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        # A branch on a tensor's value would be fixed as it was taken now.
        warnings.simplefilter("error", torch.jit.TracerWarning)
        torch.onnx.export(
            acting,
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
    for value, example in zip(model.graph.output, acting(*inputs.values()), strict=True):
        # The exporter loses track of some outputs' widths.
        for dim, size in zip(value.type.tensor_type.shape.dim[1:], example.shape[1:], strict=True):
            dim.dim_value = size
    return model
