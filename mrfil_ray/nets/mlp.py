"""The perceptron that every network is built from."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Layer = tuple[Tensor, Tensor]
"""A weight, [inputs, outputs], and a bias, [1, outputs]."""


class MLP(nn.Module):
    """A perceptron or, with `members`, several of one shape run as one product per layer."""

    def __init__(
        self,
        sizes: Sequence[int],
        members: int | None = None,
        activation: Callable[[Tensor], Tensor] = F.relu,
        layer_norm: bool = False,
    ) -> None:
        super().__init__()
        self.members, self.activation, self.layer_norm = members, activation, layer_norm
        lead = () if members is None else (members,)

        def uniform(rows: int, inputs: int, outputs: int) -> nn.Parameter:
            return nn.Parameter((2 * torch.rand(*lead, rows, outputs) - 1) / math.sqrt(inputs))

        self.weights = nn.ParameterList(
            uniform(rows, i, o) for i, o in pairwise(sizes) for rows in (i, 1)
        )
        self._layers = paired(list(self.weights))

    @property
    def layers(self) -> list[Layer]:
        """Indexing a ParameterList costs as much as a small product, so only exporters do it."""
        return paired(list(self.weights)) if torch.compiler.is_exporting() else self._layers

    def forward(self, *inputs: Tensor) -> Tensor:
        x = inputs[0] if len(inputs) == 1 else torch.cat(inputs, -1)
        affine = torch.addmm if self.members is None else torch.baddbmm
        if self.members is not None:
            x = x.expand(self.members, -1, -1)
        *hidden, last = self.layers
        for weight, bias in hidden:
            x = affine(bias, x, weight)
            x = self.activation(F.layer_norm(x, x.shape[-1:]) if self.layer_norm else x)
        weight, bias = last
        return affine(bias, x, weight)


def paired(parameters: Sequence[Tensor]) -> list[Layer]:
    """The layers of an MLP's parameters, or of their gradients."""
    return list(zip(parameters[::2], parameters[1::2], strict=True))
