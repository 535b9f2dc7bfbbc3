"""The networks that every method is built from."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn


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

        # Indexing a ParameterList costs as much as a small product, so forward reads a plain list.
        self.layers = [(uniform(i, i, o), uniform(1, i, o)) for i, o in pairwise(sizes)]
        self.weights = nn.ParameterList(p for layer in self.layers for p in layer)

    def forward(self, *inputs: Tensor) -> Tensor:
        x = inputs[0] if len(inputs) == 1 else torch.cat(inputs, -1)
        affine = torch.addmm if self.members is None else torch.baddbmm
        if self.members is not None:
            x = x.expand(self.members, -1, -1)
        for weight, bias in self.layers[:-1]:
            x = affine(bias, x, weight)
            x = self.activation(F.layer_norm(x, x.shape[-1:]) if self.layer_norm else x)
        weight, bias = self.layers[-1]
        return affine(bias, x, weight)


class Actor(nn.Module):
    """A Gaussian policy squashed into [-1, 1]."""

    def __init__(
        self, states: int, actions: int, hidden: Sequence[int], max_log_std: float
    ) -> None:
        super().__init__()
        self.net = MLP([states, *hidden, 2 * actions])
        self.actions, self.max_log_std = actions, max_log_std

    def forward(self, s: Tensor) -> tuple[Tensor, Tensor]:
        """The Gaussian's mean and log standard deviation, before squashing."""
        mean, log_std = self.net(s).chunk(2, 1)
        return mean, log_std.clamp(-5, self.max_log_std)

    def mode(self, s: Tensor) -> Tensor:
        return self.net(s)[:, : self.actions].tanh()

    def sample(self, s: Tensor) -> Tensor:
        mean, log_std = self(s)
        return torch.addcmul(mean, log_std.exp(), torch.randn_like(mean)).tanh()

    def sample_with_log_prob(self, s: Tensor) -> tuple[Tensor, Tensor]:
        return squashed_sample(*self(s))


def squashed_sample(mean: Tensor, log_std: Tensor) -> tuple[Tensor, Tensor]:
    """A reparameterised draw of tanh(N(mean, std)), and its log density."""
    noise = torch.randn_like(mean)
    raw = torch.addcmul(mean, log_std.exp(), noise)
    # log(1 - tanh(x)^2) = 2 (log 2 - x - softplus(-2x)), which stays finite for large x.
    varying = 2 * (raw + F.softplus(-2 * raw)) - log_std - 0.5 * noise.square()
    constant = mean.shape[1] * (2 * math.log(2) + 0.5 * math.log(2 * math.pi))
    return raw.tanh(), varying.sum(1) - constant
