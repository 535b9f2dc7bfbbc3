"""Where the demonstrator would be a step later, from states that they never were in.

Far from the demonstrations the ensemble's reward is flat. This has a slope everywhere, and needs
only single transitions, so it serves gaits, thinned or not. Directed tasks have tracking.py.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mrfil_ray.agents.rollouts import Rollout
from mrfil_ray.data.batch import Batch
from mrfil_ray.nets.mixing import Demos
from mrfil_ray.nets.mlp import MLP
from mrfil_ray.nets.normaliser import Normaliser
from mrfil_ray.nets.optim import fit_once

MOST_NOISE = 1.0
"""On a demonstrated state, in spreads. Each row of the fit gets a random share of it."""
TOLERANCE = 0.05
"""The squared error of a feature that can be told exactly."""
SAMPLE = 2000


class Course(nn.Module):
    """A denoiser: from a demonstrated state with noise on it, to the true next one."""

    weights: Tensor
    """Of each feature. One that nobody can predict, such as a contact force, counts for little."""

    def __init__(self, normaliser: Normaliser) -> None:
        super().__init__()
        self.normaliser, size = normaliser, normaliser.obs_size
        self.net = MLP([size, 96, 96, size], activation=F.silu).requires_grad_(False)
        self.register_buffer("weights", torch.zeros(size))

    def denoised(self, batch: Batch) -> Tensor:
        noise = self.normaliser.noise_like(batch.obs)
        return self.net(batch.obs.addcmul(noise, MOST_NOISE * torch.rand_like(noise[:, :1])))

    def fit(self, demos: Demos, updates: int) -> None:
        def loss(batch: Batch) -> Tensor:
            return F.smooth_l1_loss(self.denoised(batch), batch.next_obs, beta=0.1)

        fit_once(self.net, loss, lambda: demos.sample(128), updates)
        batch = demos.sample(SAMPLE)
        errors = (self.denoised(batch) - batch.next_obs).square().mean(0)
        self.weights.copy_(F.normalize((self.normaliser.gain > 0) / (errors + TOLERANCE), 1, 0))

    def error(self, rollout: Rollout) -> Tensor:
        """Summed over the steps until termination.

        No gradient runs through the wanted states, or the actor would seek those that stay put.
        """
        wanted = self.net(rollout.obs.detach().flatten(0, 1)).view_as(rollout.obs)
        misses = rollout.next_obs() - wanted
        return rollout.total((misses.square() @ self.weights + 0.01).sqrt())
