"""Soft actor-critic: the learner that every off-policy method shares."""

from __future__ import annotations

import copy
import math
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

from mrfil_ray.learning.agent import Agent
from mrfil_ray.learning.descent import Descent, Metrics, blend
from mrfil_ray.learning.networks import MLP, Actor
from mrfil_ray.learning.replay import Batch, Ring, Steps
from mrfil_ray.learning.units import Units

if TYPE_CHECKING:
    from mrfil_ray.settings import OffPolicySettings


class SoftActorCritic(Agent):
    """SAC on the rewards that it is handed. Methods override where rows and values come from."""

    updates: Tensor

    def __init__(
        self, settings: OffPolicySettings, units: Units, actor: Actor, demos: Steps
    ) -> None:
        super().__init__(settings, units, actor, demos)
        self.sac = settings
        sizes = [units.states + units.actions, *settings.hidden, 1]
        self.critic = MLP(sizes, members=2, layer_norm=settings.critic_layer_norm)
        self.target = copy.deepcopy(self.critic).requires_grad_(False)
        self.policy = copy.deepcopy(actor).requires_grad_(False)
        self.log_alpha = nn.Parameter(torch.tensor(math.log(settings.alpha)))
        self.actor_descent = Descent(
            actor.parameters(), settings.actor_lr, clip=settings.actor_clip
        )
        self.critic_descent = Descent(self.critic.parameters(), settings.critic_lr)
        self.alpha_descent = Descent([self.log_alpha], settings.actor_lr)
        self.followers = [list[Tensor](net.parameters()) for net in (self.target, self.policy)]
        self.real = Ring(settings.replay_size, units.states, units.actions)
        self.register_buffer("updates", torch.tensor(0, device="cpu"))

    def remember(self, steps: Steps, signal: np.ndarray | None) -> None:
        batch = self.units.batch(steps)
        self.real.add(batch if signal is None else batch._replace(r=self.units.tensor(signal)))

    def learn(self, count: int) -> Metrics:
        for rows in self.batches(math.ceil(count * self.sac.updates_per_step)):
            self.update(Batch.of(rows, self.units.states))
        return self.tally.take()

    def learn_all(self, count: int) -> Metrics:
        size = self.sac.round_steps
        return [self.learn(min(size, count - done)) for done in range(0, count, size)][-1]

    def batches(self, count: int) -> Tensor:
        """Rows for `count` updates, drawn at once."""
        return self.real.sample_rows(count, self.sac.batch_size)

    def update(self, batch: Batch, train_actor: bool = True) -> None:
        self.updates += 1
        self.tally.add(critic_loss=self.critic_descent.step(self.critic_loss(batch)))
        if int(self.updates) % self.sac.actor_every:
            return
        target, policy = self.followers
        if train_actor:
            self.update_actor(batch.s)
            blend(policy, self.actor_descent.trained, self.sac.policy_averaging)
        blend(target, self.critic_descent.trained, self.sac.target_rate)

    @torch.no_grad()
    def next_value(self, s2: Tensor) -> Tensor:
        if not self.sac.entropy_in_target:
            return self.target(s2, self.actor.sample(s2)).amin(0)[:, 0]
        a2, log_prob = self.actor.sample_with_log_prob(s2)
        return self.target(s2, a2).amin(0)[:, 0] - self.log_alpha.exp() * log_prob

    def critic_loss(self, batch: Batch) -> Tensor:
        s, a, r, s2, done = batch
        wanted = r + self.sac.gamma * (1 - done) * self.next_value(s2)
        return (self.critic(s, a)[..., 0] - wanted).square().mean()

    def update_actor(self, s: Tensor) -> None:
        a, log_prob = self.actor.sample_with_log_prob(s)
        alpha, entropy, value = self.log_alpha.detach().exp(), -log_prob.mean(), self.value(s, a)
        self.actor_descent.step(self.supervised_term(s) - value - alpha * entropy)
        self.tally.add(value=value, entropy=entropy, alpha=alpha)
        if self.sac.tune_alpha:
            self.alpha_descent.step(self.log_alpha * (entropy.detach() + self.units.actions))

    def value(self, s: Tensor, a: Tensor) -> Tensor:
        """What the actor climbs."""
        return self.critic(s, a).amin(0).mean()

    def supervised_term(self, s: Tensor) -> Tensor | float:
        return 0.0
