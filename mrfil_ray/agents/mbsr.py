"""Algorithm 1, MBSR: multi-branch short rollouts in the model, with no environment step."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from mrfil_ray.agents.corollary import return_gap
from mrfil_ray.agents.descent import Metrics, Progress
from mrfil_ray.agents.networks import Actor
from mrfil_ray.agents.replay import Batch

if TYPE_CHECKING:
    from mrfil_ray.agents.mrfil import MRFIL

Model = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]


def pretrain(agent: MRFIL, progress: Progress) -> Metrics:
    """Train the critic, and the actor if so set, on branches from demonstrated states."""
    settings = agent.settings
    for i in range(settings.mbsr_updates):
        if i % 100 == 0:
            progress(i / settings.mbsr_updates)
            agent.imagine(200, settings.exploration_length, settings.exploration_noise)
            agent.imagine(100, settings.exploitation_length)
        # The actor waits until the critic has something to say.
        train_actor = settings.mbsr_trains_actor and i > settings.mbsr_updates // 4
        agent.update(agent.imagined_batch(), train_actor)
    return agent.tally.take() | return_gap(agent)


@torch.no_grad()
def branches(actor: Actor, model: Model, s: Tensor, length: int, noise: float = 0.0) -> Batch:
    """Roll out from each state until `length` steps or termination. Rewards are left at zero.

    Exploration branches are short and add `noise` to the policy's samples. Exploitation
    branches are longer and add none.
    """
    steps = []
    for _ in range(length):
        a = actor.sample(s)
        if noise:
            a = (a + noise * torch.randn_like(a)).clamp(-1, 1)
        s2, ending = model(s, a)
        steps.append(Batch(s, a, torch.zeros_like(ending), s2, (ending > 0).float()))
        s = s2[ending <= 0]
    return Batch(*(torch.cat(column) for column in zip(*steps, strict=True)))
