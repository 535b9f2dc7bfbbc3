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
    ) -> None:
        super().__init__()
        self.trained, self.clip = list(parameters), clip
        self.optimiser = torch.optim.AdamW(
            self.trained, rate, weight_decay=weight_decay, fused=True
        )
        for i, p in enumerate(self.trained):
            moments = {
                "step": p.new_zeros(()),
                "exp_avg": torch.zeros_like(p),
                "exp_avg_sq": torch.zeros_like(p),
            }
            self.optimiser.state[p] = moments
            for name, tensor in moments.items():
                self.register_buffer(f"{name}_{i}", tensor)

    def set_rate(self, rate: float) -> None:
        self.optimiser.param_groups[0]["lr"] = rate

    def step(self, loss: Tensor) -> Tensor:
        """Descend once on `loss`, and return it detached."""
        gradients = torch.autograd.grad(loss, self.trained, materialize_grads=True)
        if self.clip:
            length = torch.stack(torch._foreach_norm(gradients)).norm()
            torch._foreach_mul_(gradients, (self.clip / length).clamp(max=1))
        for p, gradient in zip(self.trained, gradients, strict=True):
            p.grad = gradient.contiguous()
        self.optimiser.step()
        return loss.detach()


def fit(
    net: nn.Module,
    loss: Callable[[], Tensor],
    rate: float,
    updates: int,
    progress: Progress | None = None,
) -> Tensor:
    """Minimise `loss` on a cosine schedule, and return its last value."""
    descent = Descent(net.parameters(), rate)
    rates = rate * torch.linspace(0, torch.pi / 2, updates + 1, device="cpu")[:-1].cos().square()
    for i, now in enumerate(rates.tolist()):
        descent.set_rate(now)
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
