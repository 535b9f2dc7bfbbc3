"""What learning reports, and the check that it stays finite."""

from collections.abc import Callable

import torch
from torch import Tensor

from mrfil_ray.errors import RunError

Metrics = dict[str, float]
UpdateMetrics = dict[str, Tensor]
"""One update's values, still on the device."""
Progress = Callable[[float], None]
"""Told the finished share of a long computation."""


class RunningMeans:
    """Means of named values, read from the device once rather than at every update."""

    def __init__(self) -> None:
        self.values: dict[str, list[Tensor]] = {}

    def add(self, **values: Tensor) -> None:
        for name, value in values.items():
            self.values.setdefault(name, []).append(value.detach())

    def take(self) -> Metrics:
        """The means since the last call."""
        values, self.values = self.values, {}
        return to_metrics(**{name: torch.stack(each).mean() for name, each in values.items()})


def to_metrics(**values: Tensor) -> Metrics:
    """As plain numbers. One that is not finite ends the run."""
    for name, value in values.items():
        if not value.isfinite():
            raise RunError(f"Learning diverged: {name} is {float(value)}. Lower the rates.")
    return {name: float(value) for name, value in values.items()}
