"""SOAP (Vyas et al., arXiv 2409.11321): Adam in the eigenbases of each layer's gradients."""

from collections.abc import Iterable

import torch
from torch import Tensor

from mrfil_ray.agents.descent import Descent

REFRESH = 40
"""Steps between eigendecompositions, once the first few are made."""
WARM_UP = 20


class Soap(Descent):
    """For the parameters of `MLP`s: each layer's weight, and then its bias.

    Demonstrated states lie near a thin curve, and what a controller must know lies across it.
    Adam learns those directions last, and this learns all at one pace.
    """

    taken: Tensor

    def __init__(
        self,
        parameters: Iterable[Tensor],
        rate: float,
        weight_decay: float = 0.0,
        clip: float | None = None,
    ) -> None:
        trained = list(parameters)
        # Adam descends on these from zero, which leaves its step in them.
        moves = [torch.zeros_like(layer) for layer in joined(trained)]
        super().__init__(moves, rate, weight_decay, clip, memory=0.99)
        self.trained = trained
        self.register_buffer("taken", torch.tensor(0, device="cpu"))
        self.bases, self.covariances = [], []
        for i, move in enumerate(self.moved):
            self.bases.append([torch.eye(size, device=move.device) for size in move.shape])
            self.covariances.append([move.new_zeros(size, size) for size in move.shape])
            for side in range(2):
                self.register_buffer(f"basis_{i}_{side}", self.bases[i][side])
                self.register_buffer(f"covariance_{i}_{side}", self.covariances[i][side])

    @torch.no_grad()
    def apply_gradients(self, gradients: list[Tensor]) -> None:
        gradients, taken = joined(gradients), int(self.taken)
        self.taken += 1
        if taken % 2 == 0:
            for g, (inputs, outputs) in zip(gradients, self.covariances, strict=True):
                inputs.addmm_(g, g.T, beta=0.98)
                outputs.addmm_(g.T, g, beta=0.98)
        if taken % REFRESH == 0 or taken in (4, 10, 20):
            self.refresh()
        torch._foreach_zero_(self.moved)
        super().apply_gradients(
            [left.T @ g @ right for g, (left, right) in zip(gradients, self.bases, strict=True)]
        )
        steps = [
            part
            for move, (left, right) in zip(self.moved, self.bases, strict=True)
            for part in (left @ move @ right.T).split([len(move) - 1, 1])
        ]
        share = min((taken + 1) / WARM_UP, 1)
        if self.weight_decay:
            torch._foreach_mul_(self.trained, 1 - share * self.rate * self.weight_decay)
        torch._foreach_add_(self.trained, steps, alpha=share)

    def refresh(self) -> None:
        """Find the bases anew, and turn Adam's moments into them."""
        means, squares, _ = self.moments.values()
        for mean, square, bases, covariances in zip(
            means, squares, self.bases, self.covariances, strict=True
        ):
            turns = []
            for basis, covariance in zip(bases, covariances, strict=True):
                # A diverged run is reported where its loss is read, not by the eigensolver.
                scaled = (covariance / covariance.trace()).nan_to_num(0, 0, 0)
                scaled.diagonal().add_(1e-7)
                new = torch.linalg.eigh(scaled).eigenvectors
                turns.append(new.T @ basis)
                basis.copy_(new)
            left, right = turns
            mean.copy_(left @ mean @ right.T)
            square.copy_(left.square() @ square @ right.square().T)


def joined(parts: list[Tensor]) -> list[Tensor]:
    """A matrix per layer, with the bias as its last row."""
    return [torch.cat(layer) for layer in zip(parts[::2], parts[1::2], strict=True)]
