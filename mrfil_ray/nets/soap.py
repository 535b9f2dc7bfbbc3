"""SOAP (Vyas et al., arXiv 2409.11321): Adam in the eigenbases of each layer's gradients."""

from collections.abc import Iterable

import torch
from torch import Tensor

from mrfil_ray.nets.graphs import on_host
from mrfil_ray.nets.mlp import paired
from mrfil_ray.nets.optim import AdamW

REFRESH_EVERY, EARLY_REFRESHES = 40, (4, 10, 20)
"""The steps at which the eigenbases are found anew."""
WARM_UP = 20

Sides = list[Tensor | None]
"""A square matrix for a layer's inputs and one for its outputs. None stands for the identity."""


class Soap(AdamW):
    """For the parameters of `MLP`s: each layer's weight, and then its bias.

    Demonstrated states lie near a thin curve, and what a controller must know lies across it.
    Adam learns those directions last, and this learns all at one pace. A side wider than
    `max_size` is left to plain Adam, since its basis would cost the cube of its width.
    """

    taken: Tensor

    def __init__(
        self,
        parameters: Iterable[Tensor],
        lr: float,
        weight_decay: float = 0.0,
        max_grad_norm: float | None = None,
        *,
        max_size: int,
    ) -> None:
        params = list(parameters)
        # Adam descends on these from zero, which leaves its step in them.
        moves = [torch.zeros_like(layer) for layer in joined(params)]
        super().__init__(moves, lr, weight_decay, max_grad_norm, beta2=0.99)
        self.params, self.moves = params, moves
        self.register_buffer("taken", torch.tensor(0, device="cpu"))
        self.bases: list[Sides] = [[None, None] for _ in moves]
        self.covariances: list[Sides] = [[None, None] for _ in moves]
        for i, move in enumerate(moves):
            for side, size in enumerate(move.shape):
                if size <= max_size:
                    self.bases[i][side] = torch.eye(size, device=move.device)
                    self.covariances[i][side] = move.new_zeros(size, size)
                    self.register_buffer(f"basis_{i}_{side}", self.bases[i][side])
                    self.register_buffer(f"covariance_{i}_{side}", self.covariances[i][side])

    def apply_gradients(self, gradients: list[Tensor]) -> None:
        gradients = joined(gradients)
        on_host(lambda: self.observe(gradients))
        torch._foreach_zero_(self.moves)
        self.adamw(self.moves, list(map(into_bases, gradients, self.bases, strict=True)))
        steps = [
            part
            for move in map(out_of_bases, self.moves, self.bases, strict=True)
            for part in move.split([len(move) - 1, 1])
        ]
        on_host(lambda: self.take(steps))

    def observe(self, gradients: list[Tensor]) -> None:
        taken = int(self.taken)
        self.taken += 1
        if taken % 2 == 0:
            for g, (inputs, outputs) in zip(gradients, self.covariances, strict=True):
                if inputs is not None:
                    inputs.addmm_(g, g.T, beta=0.98)
                if outputs is not None:
                    outputs.addmm_(g.T, g, beta=0.98)
        if taken % REFRESH_EVERY == 0 or taken in EARLY_REFRESHES:
            self.refresh()

    def take(self, steps: list[Tensor]) -> None:
        share = min(int(self.taken) / WARM_UP, 1)
        if self.weight_decay:
            torch._foreach_mul_(self.params, 1 - share * self.lr * self.weight_decay)
        torch._foreach_add_(self.params, steps, alpha=share)

    def refresh(self) -> None:
        """Find the bases anew, and turn Adam's moments into them."""
        means, squares, _ = self.moments.values()
        for mean, square, bases, covariances in zip(
            means, squares, self.bases, self.covariances, strict=True
        ):
            turns: Sides = [None, None]
            for side, (basis, covariance) in enumerate(zip(bases, covariances, strict=True)):
                if basis is not None and covariance is not None:
                    new = eigenvectors(covariance)
                    turns[side] = new.T @ basis
                    basis.copy_(new)
            mean.copy_(out_of_bases(mean, turns))
            square.copy_(out_of_bases(square, [t if t is None else t.square() for t in turns]))


def eigenvectors(covariance: Tensor) -> Tensor:
    # A diverged run is reported where its loss is read, not by the eigensolver.
    scaled = (covariance / covariance.trace()).nan_to_num(0, 0, 0)
    scaled.diagonal().add_(1e-7)
    # On the CPU: CUDA's solver can fail to converge on float32 matrices of low rank.
    return torch.linalg.eigh(scaled.cpu()).eigenvectors.to(covariance.device)


def into_bases(matrix: Tensor, bases: Sides) -> Tensor:
    left, right = bases
    matrix = matrix if left is None else left.T @ matrix
    return matrix if right is None else matrix @ right


def out_of_bases(matrix: Tensor, bases: Sides) -> Tensor:
    left, right = bases
    matrix = matrix if left is None else left @ matrix
    return matrix if right is None else matrix @ right.T


def joined(parameters: list[Tensor]) -> list[Tensor]:
    """A matrix per layer, with the bias as its last row."""
    return [torch.cat(layer) for layer in paired(parameters)]
