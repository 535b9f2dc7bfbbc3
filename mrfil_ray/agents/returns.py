"""The returns that critics are fitted to."""

from typing import NamedTuple

import torch
from torch import Tensor

from mrfil_ray.data.batch import Batch, select
from mrfil_ray.data.sampler import Sequences


class Backup(NamedTuple):
    """A Bellman backup over one step or more: Q(obs, action) <- rewards + discount V(next_obs)."""

    obs: Tensor
    action: Tensor
    rewards: Tensor
    """The discounted sum of those before `next_obs`."""
    discount: Tensor
    """0 after a termination. A time-out still bootstraps."""
    next_obs: Tensor

    def target(self, next_value: Tensor) -> Tensor:
        return self.rewards + self.discount * next_value


def one_step(batch: Batch, gamma: float) -> Backup:
    discount = gamma * (1 - batch.terminal)
    return Backup(batch.obs, batch.action, batch.known_reward, discount, batch.next_obs)


def n_step(sequences: Sequences, gamma: float) -> Backup:
    """Over each sequence's length, or to the end of the episode that it starts in."""
    steps = one_step(sequences.steps, gamma)
    backup = select(steps, 0)
    for k, going in enumerate(sequences.continues[:-1].cumprod(0).bool(), start=1):
        backup = backup._replace(
            rewards=backup.rewards + going * backup.discount * steps.rewards[k],
            discount=torch.where(going, backup.discount * steps.discount[k], backup.discount),
            next_obs=torch.where(going[:, None], steps.next_obs[k], backup.next_obs),
        )
    return backup


def lambda_returns(
    sequences: Sequences, next_values: Tensor, gamma: float, td_lambda: float
) -> Tensor:
    """G[t] = r[t] + gamma ((1 - lambda) V[t + 1] + lambda G[t + 1]), within an episode."""
    steps, share = one_step(sequences.steps, gamma), td_lambda * sequences.continues
    own = steps.target((1 - share) * next_values)
    return discounted_returns(own, steps.discount * share, torch.zeros_like(own[0]))


def blamed(sequences: Sequences) -> Sequences:
    """The step after which someone took over ends in failure, as in RLIF (Luo et al., 2023)."""
    steps = sequences.steps
    if steps.corrected is None:
        return sequences
    led_to_it = sequences.continues & (steps.corrected.roll(-1, 0) > steps.corrected)
    reward, terminal = steps.known_reward.where(~led_to_it, 0), steps.terminal.where(~led_to_it, 1)
    return sequences._replace(steps=steps._replace(reward=reward, terminal=terminal))


def discounted_returns(rewards: Tensor, discounts: Tensor, final: Tensor) -> Tensor:
    """G[t] = rewards[t] + discounts[t] G[t + 1], where the G after the last is `final`."""
    later = [final]
    for reward, discount in zip(rewards.unbind()[::-1], discounts.unbind()[::-1], strict=True):
        later.append(torch.addcmul(reward, discount, later[-1]))
    return torch.stack(later[:0:-1])
