"""AdamW, the schedule of a supervised fit, and the Polyak update."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn

from mrfil_ray.nets.graphs import Graphs, on_host
from mrfil_ray.nets.metrics import Progress


class AdamW(nn.Module):
    """torch's AdamW with its moments as buffers, so that a checkpoint holds plain arrays only."""

    def __init__(
        self,
        parameters: Iterable[Tensor],
        lr: float,
        weight_decay: float = 0.0,
        max_grad_norm: float | None = None,
        beta2: float = 0.999,
    ) -> None:
        super().__init__()
        self.params = list(parameters)
        self.lr, self.weight_decay = lr, weight_decay
        self.max_grad_norm, self.beta2 = max_grad_norm, beta2
        self.moments = {
            "exp_avg": [torch.zeros_like(p) for p in self.params],
            "exp_avg_sq": [torch.zeros_like(p) for p in self.params],
            "step": [p.new_zeros(()) for p in self.params],
        }
        for name, tensors in self.moments.items():
            for i, tensor in enumerate(tensors):
                self.register_buffer(f"{name}_{i}", tensor)

    def step(self, loss: Tensor) -> Tensor:
        """Descend once on `loss`, and return it detached."""
        gradients = list(torch.autograd.grad(loss, self.params, materialize_grads=True))
        if self.max_grad_norm:
            norm = torch.stack(torch._foreach_norm(gradients)).norm()
            torch._foreach_mul_(gradients, (self.max_grad_norm / norm).clamp(max=1))
        with torch.no_grad():
            self.apply_gradients(gradients)
        return loss.detach()

    def apply_gradients(self, gradients: list[Tensor]) -> None:
        self.adamw(self.params, gradients)

    def adamw(self, tensors: list[Tensor], gradients: list[Tensor]) -> None:
        # The kernel of torch.optim.AdamW(fused=True), whose wrapping costs more at our sizes.
        means, squares, steps = self.moments.values()
        torch._foreach_add_(steps, 1)
        gradients = [gradient.contiguous() for gradient in gradients]
        on_host(
            lambda: torch._fused_adamw_(
                tensors,
                gradients,
                means,
                squares,
                [],
                steps,
                lr=self.lr,
                beta1=0.9,
                beta2=self.beta2,
                weight_decay=self.weight_decay,
                eps=1e-8,
                amsgrad=False,
                maximize=False,
            )
        )


def minimise[Rows](
    loss: Callable[[Rows], Tensor],
    draw: Callable[[], Rows],
    optimiser: AdamW,
    updates: int,
    progress: Progress | None = None,
) -> Tensor:
    """Descend on what `draw` gives while the rate falls on a cosine, and return the last loss."""

    def update(rows: Rows) -> Tensor:
        return optimiser.step(loss(rows))

    graphs = Graphs()
    shares = torch.linspace(0, torch.pi / 2, updates + 1, device="cpu")[:-1].cos().square()
    for i, lr in enumerate((optimiser.lr * shares).tolist()):
        optimiser.lr = lr
        last = graphs.run(update, draw())
        if progress and i % 50 == 0:
            progress(i / updates)
    return last


def fit_once[Rows](
    net: nn.Module,
    loss: Callable[[Rows], Tensor],
    draw: Callable[[], Rows],
    updates: int,
    lr: float = 1e-2,
    weight_decay: float = 0.05,
) -> None:
    """For a network that is frozen before and after."""
    net.requires_grad_(True)
    minimise(loss, draw, AdamW(net.parameters(), lr, weight_decay), updates)
    net.requires_grad_(False)


def default_updates(rows: int) -> int:
    """How long to fit on demonstrations: a quarter of their rows, from 1,500 to 20,000."""
    return min(max(1500, rows // 4), 20_000)


@torch.no_grad()
def polyak_update(target: list[Tensor], source: list[Tensor], rate: float) -> None:
    """Move `target` a share `rate` of the way to `source`."""
    torch._foreach_lerp_(target, source, rate)
