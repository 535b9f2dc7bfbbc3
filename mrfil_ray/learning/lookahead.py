"""A value for the actor whose gradient runs through a dynamics model (as in SAC-SVG)."""

from collections.abc import Callable

import torch
from torch import Tensor

from mrfil_ray.learning.mbsr import Model
from mrfil_ray.learning.replay import Batch
from mrfil_ray.learning.sac import SoftActorCritic


def value_through_model(
    agent: SoftActorCritic,
    model: Model,
    reward: Callable[[Batch], Tensor],
    s: Tensor,
    a: Tensor,
    horizon: int,
) -> Tensor:
    """The return of `horizon` steps in the model, and then the critic's.

    `reward` sees all steps at once, with the chance of termination as `done`.
    """
    path = []
    for _ in range(horizon):
        s2, ending = model(s, a)
        done = ending.detach().sigmoid()
        path.append((s, a, torch.zeros_like(done), s2, done))
        s, a = s2, agent.actor.sample(s2)
    steps = Batch(*(torch.cat(column) for column in zip(*path, strict=True)))
    rewards = reward(steps).view(horizon, -1)
    reached = (agent.sac.gamma * (1 - steps.done).view(horizon, -1)).cumprod(0)
    later = torch.cat([rewards[1:], agent.critic(s, a).mean(0).T])
    return rewards[0].mean() + (reached * later).sum(0).mean()
