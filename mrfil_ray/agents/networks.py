"""The networks that every method is built from."""

from torch import Tensor

from mrfil_ray.nets import actor
from mrfil_ray.nets.mlp import MLP

__all__ = ["MLP", "Actor", "squashed_sample"]


class Actor(actor.Actor):
    def sample(self, s: Tensor) -> Tensor:
        return self(s).sample()

    def sample_with_log_prob(self, s: Tensor) -> tuple[Tensor, Tensor]:
        return self(s).sample_with_log_prob()


def squashed_sample(mean: Tensor, log_std: Tensor) -> tuple[Tensor, Tensor]:
    return actor.SquashedGaussian(mean, log_std).sample_with_log_prob()
