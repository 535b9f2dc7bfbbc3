"""Gradient steps, and the checks that they stay finite."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn

from mrfil_ray.errors import RunError

Metrics = dict[str, float]
Progress = Callable[[float], None]
"""Told the finished share of a long computation."""


class Descent(nn.Module):
    """Fused AdamW whose moments are buffers, so that a `state_dict` holds plain arrays only."""

    def __init__(
        self,
        parameters: Iterable[Tensor],
        rate: float,
        weight_decay: float = 0.0,
        clip: float | None = None,
        memory: float = 0.999,
    ) -> None:
        super().__init__()
        self.trained = self.moved = list(parameters)
        self.rate, self.weight_decay, self.clip, self.memory = rate, weight_decay, clip, memory
        self.moments = {
            "exp_avg": [torch.zeros_like(p) for p in self.moved],
            "exp_avg_sq": [torch.zeros_like(p) for p in self.moved],
            "step": [p.new_zeros(()) for p in self.moved],
        }
        for name, tensors in self.moments.items():
            for i, tensor in enumerate(tensors):
                self.register_buffer(f"{name}_{i}", tensor)

    def step(self, loss: Tensor) -> Tensor:
        """Descend once on `loss`, and return it detached."""
        gradients = list(torch.autograd.grad(loss, self.trained, materialize_grads=True))
        if self.clip:
            length = torch.stack(torch._foreach_norm(gradients)).norm()
            torch._foreach_mul_(gradients, (self.clip / length).clamp(max=1))
        self.apply_gradients(gradients)
        return loss.detach()

    @torch.no_grad()
    def apply_gradients(self, gradients: list[Tensor]) -> None:
        # The kernel of torch.optim.AdamW, whose wrapping costs more than this at our sizes.
        means, squares, steps = self.moments.values()
        torch._foreach_add_(steps, 1)
        torch._fused_adamw_(
            self.moved,
            [gradient.contiguous() for gradient in gradients],
            means,
            squares,
            [],
            steps,
            lr=self.rate,
            beta1=0.9,
            beta2=self.memory,
            weight_decay=self.weight_decay,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
        )


def fit(
    descent: Descent,
    loss: Callable[[], Tensor],
    updates: int,
    progress: Progress | None = None,
) -> Tensor:
    """Minimise `loss` on a cosine schedule, and return its last value."""
    shares = torch.linspace(0, torch.pi / 2, updates + 1, device="cpu")[:-1].cos().square()
    for i, now in enumerate((descent.rate * shares).tolist()):
        descent.rate = now
        last = descent.step(loss())
        if progress and i % 50 == 0:
            progress(i / updates)
    return last


@torch.no_grad()
def blend(target: list[Tensor], source: list[Tensor], rate: float) -> None:
    """Move `target` a share `rate` of the way to `source`."""
    torch._foreach_lerp_(target, source, rate)


class Tally:
    """Means of named values, read from the device once rather than at every update."""

    def __init__(self) -> None:
        self.values: dict[str, list[Tensor]] = {}

    def add(self, **values: Tensor) -> None:
        for name, value in values.items():
            self.values.setdefault(name, []).append(value.detach())

    def take(self) -> Metrics:
        """The means since the last call. One that is not finite ends the run."""
        means = {name: torch.stack(values).mean() for name, values in self.values.items()}
        self.values = {}
        for name, mean in means.items():
            if not mean.isfinite():
                raise RunError(f"Learning diverged: {name} is {float(mean)}. Lower the rates.")
        return {name: float(mean) for name, mean in means.items()}
