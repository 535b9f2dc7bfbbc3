"""Soft actor-critic: the learner that every off-policy method shares."""

from __future__ import annotations

import copy
import math
from typing import TYPE_CHECKING

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mrfil_ray.agents.agent import Agent
from mrfil_ray.agents.descent import Descent, Metrics, blend
from mrfil_ray.agents.networks import MLP, Actor
from mrfil_ray.agents.replay import Batch, Ring, Steps
from mrfil_ray.agents.soap import Soap
from mrfil_ray.agents.units import Units

if TYPE_CHECKING:
    from mrfil_ray.agents.methods import OffPolicySettings


class SoftActorCritic(Agent):
    """SAC on the rewards that it is handed. Methods override where rows come from."""

    settings: OffPolicySettings
    updates: Tensor

    def __init__(
        self, settings: OffPolicySettings, units: Units, actor: Actor, demos: Steps
    ) -> None:
        super().__init__(settings, units, actor, demos)
        sizes = [units.states + units.actions, *settings.hidden, 1]
        activation = getattr(F, settings.critic_activation)
        self.critic = MLP(sizes, 2, activation, settings.critic_layer_norm)
        self.target = copy.deepcopy(self.critic).requires_grad_(False)
        self.policy = copy.deepcopy(actor).requires_grad_(False)
        self.log_alpha = nn.Parameter(torch.tensor(math.log(settings.alpha)))
        self.actor_descent = (Soap if settings.actor_optimiser == "soap" else Descent)(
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
        for rows in self.batches(math.ceil(count * self.updates_per_step())):
            self.update(Batch.of(rows, self.units.states))
        return self.tally.take()

    def updates_per_step(self) -> float:
        return self.settings.updates_per_step

    def learn_all(self, count: int) -> Metrics:
        size = self.settings.round_steps
        return [self.learn(min(size, count - done)) for done in range(0, count, size)][-1]

    def batches(self, count: int) -> Tensor:
        """Rows for `count` updates, drawn at once."""
        return self.real.sample_rows(count, self.settings.batch_size)

    def update(self, batch: Batch, train_actor: bool = True) -> None:
        train_actor = train_actor and self.actors_turn
        self.update_critic(self.critic_loss(batch))
        if train_actor:
            a, log_prob = self.actor.sample_with_log_prob(batch.s)
            self.update_actor(batch.s, log_prob, self.critic(batch.s, a).amin(0).mean())

    @property
    def actors_turn(self) -> bool:
        """Whether the next update also moves the actor and the target."""
        return (int(self.updates) + 1) % self.settings.actor_every == 0

    def update_critic(self, loss: Tensor) -> None:
        self.tally.add(critic_loss=self.critic_descent.step(loss))
        if self.actors_turn:
            blend(self.followers[0], self.critic_descent.trained, self.settings.target_rate)
        self.updates += 1

    @torch.no_grad()
    def next_value(self, s2: Tensor) -> Tensor:
        if not self.settings.entropy_in_target:
            return self.target(s2, self.actor.sample(s2)).amin(0)[:, 0]
        a2, log_prob = self.actor.sample_with_log_prob(s2)
        return self.target(s2, a2).amin(0)[:, 0] - self.log_alpha.exp() * log_prob

    def one_step_return(self, batch: Batch, next_value: Tensor) -> Tensor:
        return batch.r + self.settings.gamma * (1 - batch.done) * next_value

    def critic_loss(self, batch: Batch) -> Tensor:
        wanted = self.one_step_return(batch, self.next_value(batch.s2))
        return (self.critic(batch.s, batch.a)[..., 0] - wanted).square().mean()

    def update_actor(self, s: Tensor, log_prob: Tensor, value: Tensor) -> None:
        """Climb `value` and the entropy."""
        alpha, entropy = self.log_alpha.detach().exp(), -log_prob.mean()
        self.actor_descent.step(self.supervised_term(s) - value - alpha * entropy)
        blend(self.followers[1], self.actor_descent.trained, self.settings.policy_averaging)
        self.tally.add(value=value, entropy=entropy, alpha=alpha)
        if self.settings.tune_alpha:
            self.alpha_descent.step(self.log_alpha * (entropy.detach() + self.units.actions))

    def supervised_term(self, s: Tensor) -> Tensor | float:
        return 0.0
