"""Writes a perceptron policy as ONNX, with all its scaling inside."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

Layer = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Network:
    """Weights are [inputs, outputs] or, with one network per time step, [steps, inputs, outputs].

    The last layer gives the action's mean and, if it is twice as wide, its log standard deviation.
    """

    layers: Sequence[Layer]
    low: np.ndarray
    high: np.ndarray
    activation: str = "Relu"
    squashed: bool = True
    """tanh and a rescale to the bounds, rather than a clip."""
    mean: np.ndarray | float = 0.0
    gain: np.ndarray | float = 1.0
    state_limit: float = np.inf
    mean_limit: float = np.inf
    max_log_std: float = 2.0


class Graph:
    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def op(self, kind: str, *inputs: str | np.ndarray | float, out: str = "") -> str:
        names = []
        for value in inputs:
            if not isinstance(value, str):
                array = np.asarray(value)
                array = array if array.dtype == np.int64 else array.astype(np.float32)
                value = f"constant_{len(self.constants)}"
                self.constants.append(numpy_helper.from_array(array, value))
            names.append(value)
        self.nodes.append(helper.make_node(kind, names, [out or f"{kind}_{len(self.nodes)}"]))
        return str(self.nodes[-1].output[0])

    def affine(self, x: str, weight: np.ndarray, bias: np.ndarray) -> str:
        if weight.ndim == 2:
            return self.op("Gemm", x, weight, bias.ravel())
        step = self.op("Clip", "step", np.array(0), np.array(len(weight) - 1))
        y = self.op(
            "MatMul", self.op("Unsqueeze", x, np.array([1])), self.op("Gather", weight, step)
        )
        return self.op("Squeeze", self.op("Add", y, self.op("Gather", bias, step)), np.array([1]))


def to_onnx(net: Network, sampling: bool = False) -> bytes:
    """`observation` in, `action` out. A `sampling` policy also takes standard normal `noise`."""
    graph, actions = Graph(), len(net.low)
    x = graph.op("Mul", graph.op("Sub", "observation", net.mean), net.gain)
    x = graph.op("Clip", x, -net.state_limit, net.state_limit)
    *hidden, (weight, bias) = net.layers
    for layer in hidden:
        x = graph.op(net.activation, graph.affine(x, *layer))
    y = graph.affine(x, weight[..., :actions], bias[..., :actions])
    y = graph.op("Clip", y, -net.mean_limit, net.mean_limit)
    if sampling:
        log_std = graph.affine(x, weight[..., actions:], bias[..., actions:])
        std = graph.op("Exp", graph.op("Clip", log_std, -5.0, float(net.max_log_std)))
        y = graph.op("Add", y, graph.op("Mul", std, "noise"))
    if net.squashed:
        y = graph.op("Mul", graph.op("Tanh", y), (net.high - net.low) / 2)
        y = graph.op("Add", y, (net.high + net.low) / 2)
    graph.op("Min", graph.op("Max", y, net.low), net.high, out="action")

    value, floats = helper.make_tensor_value_info, TensorProto.FLOAT
    inputs = [value("observation", floats, ["batch", net.layers[0][0].shape[-2]])]
    if weight.ndim == 3:
        inputs.append(value("step", TensorProto.INT64, ["batch"]))
    if sampling:
        inputs.append(value("noise", floats, ["batch", actions]))
    outputs = [value("action", floats, ["batch", actions])]
    body = helper.make_graph(graph.nodes, "policy", inputs, outputs, graph.constants)
    opsets = [helper.make_opsetid("", 17)]
    model = helper.make_model(body, opset_imports=opsets, ir_version=8, producer_name="mrfil-ray")
    return bytes(model.SerializeToString())
