import copy
import math
from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import Tensor, nn

from mrfil_ray.agents.agent import Agent
from mrfil_ray.agents.returns import Backup, one_step
from mrfil_ray.agents.sac.settings import OffPolicySettings
from mrfil_ray.data.batch import unbind
from mrfil_ray.data.episodes import Episodes
from mrfil_ray.data.sampler import Sampler
from mrfil_ray.data.stores import ReplayBuffer
from mrfil_ray.nets.actor import Actor
from mrfil_ray.nets.choices import Choices
from mrfil_ray.nets.critic import Critic
from mrfil_ray.nets.graphs import Graphs, on_host
from mrfil_ray.nets.metrics import Metrics, RunningMeans, UpdateMetrics
from mrfil_ray.nets.normaliser import Normaliser
from mrfil_ray.nets.optim import AdamW, polyak_update
from mrfil_ray.nets.soap import Soap
from mrfil_ray.rewards.reward import Reward

DISCRETE_ENTROPY = 0.5


@torch.no_grad()
def state_value(actor: Actor, critic: Critic, obs: Tensor, alpha: Tensor | None) -> Tensor:
    """V(s) = min Q(s, a) - alpha log pi(a | s), with a ~ pi. With no alpha, entropy is left out."""
    if alpha is None:
        return critic(obs, actor(obs).sample()).amin(0)
    action, log_prob = actor(obs).sample_with_log_prob()
    return critic(obs, action).amin(0) - alpha * log_prob


def action_value(critic: Critic, obs: Tensor, action: Tensor, choices: Choices | None) -> Tensor:
    """min Q(s, a). The gradient of a discrete action comes from the Q of each of its values."""
    if not choices:
        return critic(obs, action).amin(0)
    continuous, hot = action[:, : choices.first], action[:, choices.first :]
    with torch.no_grad():
        others = choices.alternatives(action)
        values = critic(obs.repeat(len(others), 1), others.flatten(0, 1)).amin(0)
    through = (values.view(len(others), -1).T * (hot - hot.detach())).sum(1) / 2
    return critic(obs, continuous, hot.detach()).amin(0) + through


def target_entropy(normaliser: Normaliser) -> float:
    """Minus 1 for a continuous action, and a share of the most for a discrete one."""
    if choices := normaliser.choices:
        return DISCRETE_ENTROPY * choices.most_entropy - choices.first
    return -normaliser.action_size


def critic_loss(critic: Critic, backup: Backup, next_value: Tensor) -> Tensor:
    """(Q(s, a) - (r + gamma V(s')))^2."""
    return (critic(backup.obs, backup.action) - backup.target(next_value)).square().mean()


def actor_loss(value: Tensor, entropy: Tensor, alpha: Tensor, penalty: Tensor | float) -> Tensor:
    """-(Q + alpha H), and whatever else a method holds against the actor."""
    return penalty - value - alpha * entropy


def temperature_loss(log_alpha: Tensor, entropy: Tensor, target_entropy: float) -> Tensor:
    return log_alpha * (entropy.detach() - target_entropy)


class SoftActorCritic(Agent):
    """A method gives it a `reward`, and may override where its rows come from."""

    settings: OffPolicySettings
    reward: Reward
    updates: Tensor

    def __init__(
        self, settings: OffPolicySettings, normaliser: Normaliser, actor: Actor, demos: Episodes
    ) -> None:
        super().__init__(settings, normaliser, actor, demos)
        self.critic = Critic(
            normaliser.obs_size + normaliser.action_size,
            settings.hidden,
            settings.critic_activation,
            settings.critic_layer_norm,
        )
        self.target_critic = copy.deepcopy(self.critic).requires_grad_(False)
        self.exported_actor = copy.deepcopy(actor).requires_grad_(False)
        self.target_params = list[Tensor](self.target_critic.parameters())
        self.exported_params = list[Tensor](self.exported_actor.parameters())
        self.log_alpha = nn.Parameter(torch.tensor(math.log(settings.alpha)))
        self.actor_optimiser = make_actor_optimiser(actor, settings)
        self.critic_optimiser = AdamW(self.critic.parameters(), settings.critic_lr)
        self.alpha_optimiser = AdamW([self.log_alpha], settings.actor_lr)
        self.replay = ReplayBuffer(settings.replay_size, stride=settings.chunk or 1)
        self.means, self.graphs = RunningMeans(), Graphs()
        self.register_buffer("updates", torch.tensor(0, device="cpu"))

    def remember(self, steps: Episodes) -> None:
        self.replay.add(self.normaliser.batch(steps), steps)

    def learn(self, new_steps: int) -> Metrics:
        """A round at a time, however many steps came at once, as a whole episode's may."""
        metrics, size = Metrics(), self.settings.round_steps
        for done in range(0, new_steps if self.replay else 0, size):  # A first chunk takes steps.
            steps = min(size, new_steps - done)
            metrics = self.begin_round(steps)
            self.make_updates(math.ceil(steps * self.update_to_data_ratio()))
            metrics |= self.means.take()
        return metrics

    def begin_round(self, new_steps: int) -> Metrics:
        """Refit what the updates rest on: the reward, and any model."""
        return self.reward.update(self.replay, new_steps)

    def update_to_data_ratio(self) -> float:
        return self.settings.updates_per_step

    def make_updates(self, count: int) -> None:
        for backup in unbind(self.backups(count)):
            self.make_update(self.update, backup)

    def make_update(self, update: Callable[..., UpdateMetrics], *inputs: Any) -> None:
        self.means.add(**self.graphs.run(update, *inputs, case=self.update_case()))

    def update_case(self) -> Hashable:
        """What an update's branches depend on."""
        return self.actors_turn

    def backups(self, count: int) -> Backup:
        """The batches of `count` updates, as [count, batch_size, ...]."""
        sampler = Sampler({self.replay: 1}, self.reward.relabel)
        return one_step(sampler.batches(count, self.settings.batch_size), self.settings.gamma)

    def update(self, backup: Backup, train_actor: bool = True) -> UpdateMetrics:
        train_actor = train_actor and self.actors_turn
        next_value = self.next_value(backup.next_obs)
        metrics = self.update_critic(critic_loss(self.critic, backup, next_value))
        if train_actor:
            action, log_prob = self.actor(backup.obs).sample_with_log_prob()
            value = action_value(self.critic, backup.obs, action, self.normaliser.choices).mean()
            metrics |= self.update_actor(backup.obs, log_prob, value)
        return metrics

    @property
    def actors_turn(self) -> bool:
        """Whether the next update also moves the actor and the target critic."""
        return (int(self.updates) + 1) % self.settings.actor_every == 0

    @property
    def alpha(self) -> Tensor:
        return self.log_alpha.detach().exp()

    def next_value(self, obs: Tensor) -> Tensor:
        alpha = self.alpha if self.settings.entropy_in_target else None
        return state_value(self.actor, self.target_critic, obs, alpha)

    def update_critic(self, loss: Tensor) -> UpdateMetrics:
        optimiser = self.critic_optimiser
        optimiser.step(loss)
        if self.actors_turn:
            polyak_update(self.target_params, optimiser.params, self.settings.target_rate)
        on_host(self.count_update)
        return {"critic_loss": loss}

    def count_update(self) -> None:
        self.updates += 1

    def update_actor(self, obs: Tensor, log_prob: Tensor, value: Tensor) -> UpdateMetrics:
        alpha, entropy, optimiser = self.alpha, -log_prob.mean(), self.actor_optimiser
        penalty, metrics = self.actor_penalty(obs)
        optimiser.step(actor_loss(value, entropy, alpha, penalty))
        polyak_update(self.exported_params, optimiser.params, self.settings.policy_averaging)
        if self.settings.tune_alpha:
            wanted = target_entropy(self.normaliser)
            self.alpha_optimiser.step(temperature_loss(self.log_alpha, entropy, wanted))
        return metrics | {"value": value, "entropy": entropy, "alpha": alpha}

    def actor_penalty(self, obs: Tensor) -> tuple[Tensor | float, UpdateMetrics]:
        return 0.0, {}


def make_actor_optimiser(actor: Actor, settings: OffPolicySettings) -> AdamW:
    parameters, lr, clip = actor.parameters(), settings.actor_lr, settings.actor_clip
    if settings.actor_optimiser == "soap":
        return Soap(parameters, lr, max_grad_norm=clip, max_size=settings.max_matrix_size)
    return AdamW(parameters, lr, max_grad_norm=clip)
