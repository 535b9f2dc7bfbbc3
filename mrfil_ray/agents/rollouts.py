"""Rollouts in a dynamics model: to store, or to take the actor's gradient through."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from mrfil_ray.agents.returns import discounted_returns
from mrfil_ray.data.batch import Batch, concatenate
from mrfil_ray.nets.actor import Actor
from mrfil_ray.nets.dynamics import Model


@torch.no_grad()
def branches(actor: Actor, model: Model, obs: Tensor, length: int, noise: float = 0.0) -> Batch:
    """Roll out from each row until `length` steps or termination, adding `noise` to actions."""
    steps = []
    for _ in range(length):
        action = actor(obs).sample()
        if noise:
            action = (action + noise * torch.randn_like(action)).clamp(-1, 1)
        next_obs, logit = model(obs, action)
        steps.append(Batch(obs, action, next_obs, terminal=(logit > 0).float()))
        obs = next_obs[logit <= 0]
    return concatenate(steps)


class Rollout(NamedTuple):
    """One imagined rollout from each start, as [step, rollout, ...]."""

    obs: Tensor
    action: Tensor
    reward: Tensor
    discount: Tensor
    """Gamma times the probability that the episode goes on."""
    final_obs: Tensor
    """After the last step, as [rollout, ...]."""

    def next_obs(self) -> Tensor:
        return torch.cat([self.obs[1:], self.final_obs[None]])

    def returns(self, final_value: Tensor) -> Tensor:
        """From each step on."""
        return discounted_returns(self.reward, self.discount, final_value)

    def weights(self) -> Tensor:
        """How much each step counts for at its rollout's start."""
        return torch.cat([torch.ones_like(self.discount[:1]), self.discount[:-1].cumprod(0)])

    def total(self, cost: Tensor) -> Tensor:
        """Each step's cost, summed until termination, on average over the rollouts."""
        return (self.weights() * cost).sum(0).mean()


def differentiable_rollout(
    act: Callable[[Tensor], Tensor],
    model: Model,
    reward: Callable[[Batch], Tensor],
    obs: Tensor,
    first_action: Tensor,
    horizon: int,
    gamma: float,
) -> Rollout:
    """As in SAC-SVG. `reward` sees all steps at once."""
    visited, actions, logits = [obs], [first_action], []
    for step in range(horizon):
        if step:
            actions.append(act(obs))
        obs, logit = model(obs, actions[-1])
        if obs.requires_grad:
            obs.register_hook(clip_outliers)
        visited.append(obs)
        logits.append(logit.detach())
    terminal, joined, count = torch.cat(logits).sigmoid(), torch.cat(visited), len(obs)
    steps = Batch(joined[:-count], torch.cat(actions), joined[count:], terminal)
    columns = steps.obs, steps.action, reward(steps), gamma * (1 - terminal)
    return Rollout._make([*(column.unflatten(0, (horizon, count)) for column in columns), obs])


def clip_outliers(gradient: Tensor) -> Tensor:
    """Cut each row to twice the median norm. Near a contact, one rollout would drown the rest."""
    norms = gradient.norm(dim=1, keepdim=True)
    return gradient * (2 * norms.median() / (norms + 1e-12)).clamp(max=1)
