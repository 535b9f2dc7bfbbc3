"""Branches that the actor's gradient runs through (as in SAC-SVG), and their returns."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from mrfil_ray.agents.mbsr import Model
from mrfil_ray.agents.replay import Batch


class Path(NamedTuple):
    """One branch from each start, as [step, branch, ...]."""

    s: Tensor
    a: Tensor
    r: Tensor
    carry: Tensor
    """What each step leaves of the later ones' worth: the discount, and the chance to go on."""
    end: Tensor
    """The states after the last step."""

    def returns(self, final: Tensor) -> Tensor:
        """From each step on, if the end is worth `final`."""
        return summed_back(self.r, self.carry, final)

    def reached(self) -> Tensor:
        """How much each step counts for at its branch's start."""
        return torch.cat([torch.ones_like(self.carry[:1]), self.carry[:-1].cumprod(0)])


def summed_back(rewards: Tensor, carries: Tensor, final: Tensor) -> Tensor:
    """G[t] = rewards[t] + carries[t] G[t + 1], where the G after the last is `final`."""
    later = [final]
    for r, carry in zip(rewards.unbind()[::-1], carries.unbind()[::-1], strict=True):
        later.append(torch.addcmul(r, carry, later[-1]))
    return torch.stack(later[:0:-1])


def look_ahead(
    act: Callable[[Tensor], Tensor],
    model: Model,
    reward: Callable[[Batch], Tensor],
    s: Tensor,
    a: Tensor,
    horizon: int,
    gamma: float,
) -> Path:
    """`reward` sees all steps at once, with the chance of termination as `done`."""
    states, actions, endings = [s], [a], []
    for step in range(horizon):
        if step:
            actions.append(act(s))
        s, ending = model(s, actions[-1])
        if s.requires_grad:
            s.register_hook(without_outliers)
        states.append(s)
        endings.append(ending.detach())
    done, visited = torch.cat(endings).sigmoid(), torch.cat(states)
    steps = Batch(visited[: -len(s)], torch.cat(actions), done, visited[len(s) :], done)
    columns = steps.s, steps.a, reward(steps), gamma * (1 - done)
    at, acted, r, carry = (column.unflatten(0, (horizon, -1)) for column in columns)
    return Path(at, acted, r, carry, s)


def without_outliers(gradient: Tensor) -> Tensor:
    """Cut each row to twice the median length. Near a contact, one branch would drown the rest."""
    lengths = gradient.norm(dim=1, keepdim=True)
    return gradient * (2 * lengths.median() / (lengths + 1e-12)).clamp(max=1)
