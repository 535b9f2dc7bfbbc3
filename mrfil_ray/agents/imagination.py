"""MRFIL's SAC update on fresh branches in m0, held to the real steps by their own returns."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from mrfil_ray.agents.lookahead import Path, look_ahead, summed_back
from mrfil_ray.agents.replay import Batch
from mrfil_ray.agents.starts import starts
from mrfil_ray.nets.compute import small_products

if TYPE_CHECKING:
    from mrfil_ray.agents.mrfil import MRFIL

CRITIC_BLUR = 0.1
"""On the critics' inputs, which smooths the slopes that the actor follows."""
CRITIC_SHARE = 0.5
"""What the actor makes of the critics' value, whose slope rests on a handful of episodes."""
LAMBDA = 0.9
RUN = 64
"""Consecutive real steps that lambda-returns are taken over."""
LOST = 0.08
"""A branch whose reward has fallen below this is not taken up again."""


def update(agent: MRFIL, known: Batch, train_actor: bool = True) -> None:
    """`known` holds rows whose `r` is their whole return."""
    settings, s = agent.settings, starts(agent)
    train_actor = train_actor and agent.actors_turn
    with torch.set_grad_enabled(train_actor), small_products() as large_products:

        def reward(steps: Batch) -> Tensor:
            with large_products:
                return agent.with_finish(agent.pay(steps), steps.done)

        def act(s: Tensor) -> Tensor:
            return agent.actor.sample(agent.observed(s))

        seen = agent.observed(s)
        a, log_prob = agent.actor.sample_with_log_prob(seen)
        horizon, gamma = settings.model_horizon, settings.gamma
        path = look_ahead(act, agent.m0.sample, reward, s, a, horizon, gamma)
        if train_actor:
            agent.update_actor(seen, log_prob, value(agent, path))
    agent.update_critic(critic_loss(agent, path, known))
    with torch.no_grad():
        going = (path.carry.prod(0) > gamma**horizon / 2) & (path.r[-1] > LOST)
        last = path.s[-1], path.a[-1], path.r[-1], path.end, torch.zeros_like(path.r[-1])
        agent.imagined.add(Batch(*(column[going] for column in last)))


def value(agent: MRFIL, path: Path) -> Tensor:
    """The critics' slope over the action is mostly noise, so the last action is not the actor's."""
    final = agent.target(path.end, agent.policy.mode(path.end)).mean(0)[:, 0]
    return path.returns(CRITIC_SHARE * final)[0].mean()


def critic_loss(agent: MRFIL, path: Path, known: Batch) -> Tensor:
    """At three steps of each branch, and on the known rows."""
    with torch.no_grad():
        picked = sorted({i * len(path.r) // 3 for i in range(3)})
        s, a, wanted, weight = (
            torch.cat([imagined[picked].flatten(0, 1), real])
            for imagined, real in [
                (path.s, known.s),
                (path.a, known.a),
                (path.returns(agent.next_value(path.end)), known.r),
                (path.reached(), torch.ones_like(known.r)),
            ]
        )
        inputs = torch.cat([s, a], 1)
        inputs.add_(torch.randn_like(inputs), alpha=CRITIC_BLUR)
    return ((agent.critic(inputs)[..., 0] - wanted).square() * weight).mean()


@torch.no_grad()
def real_returns(agent: MRFIL, count: int) -> Tensor:
    """`count` real rows, with their lambda-returns as `r`. These show what m0 gets wrong."""
    ring, runs, device = agent.real, -(-count // RUN), agent.real.rows.device
    first = torch.randint(len(ring), (runs,), device=device)
    places = (torch.arange(RUN, device=device)[:, None] + first).flatten()
    batch = agent.repriced(ring.at(places))
    after = agent.target(batch.s2, agent.actor.sample(batch.s2)).mean(0)[:, 0]
    follows = ring.goes_on(places)
    follows[-runs:] = False
    share = LAMBDA * follows
    own = agent.one_step_return(batch, (1 - share) * after).view(RUN, runs)
    carry = (agent.settings.gamma * (1 - batch.done) * share).view(RUN, runs)
    returns = summed_back(own, carry, torch.zeros_like(own[0]))
    return batch._replace(r=returns.flatten()).rows()[torch.randperm(len(places))[:count]]
