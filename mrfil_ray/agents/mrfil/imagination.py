"""The default MRFIL: the actor climbs fresh rollouts in the model, and through the model.

The critics learn from those rollouts too, and are held to reality by the real steps' returns.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from mrfil_ray.agents.mrfil.course import Course
from mrfil_ray.agents.mrfil.extended import ExtendedMRFIL
from mrfil_ray.agents.mrfil.settings import MRFILSettings
from mrfil_ray.agents.mrfil.starts import Starts
from mrfil_ray.agents.mrfil.tracking import Tracker
from mrfil_ray.agents.returns import Backup, blamed, lambda_returns
from mrfil_ray.agents.rollouts import Rollout, differentiable_rollout
from mrfil_ray.data.batch import Batch, concatenate, mapped, select, unbind, unflatten
from mrfil_ray.data.episodes import Episodes
from mrfil_ray.data.sampler import Sampler
from mrfil_ray.nets.actor import Actor
from mrfil_ray.nets.compute import small_products
from mrfil_ray.nets.critic import Critic
from mrfil_ray.nets.graphs import on_host
from mrfil_ray.nets.metrics import Metrics, Progress, UpdateMetrics
from mrfil_ray.nets.normaliser import Normaliser
from mrfil_ray.nets.optim import default_updates
from mrfil_ray.rewards.predicted import PredictedReward

SEQUENCE_LENGTH = 64
"""Consecutive real steps that lambda-returns are taken over."""
LET_GO = 2000
"""With `task_reward`, the steps in good standing after which it counts as much as imitation."""
LEAST_STANDING = 0.25
"""What a step counts for at least, as a learner that passes the demonstrator loses standing."""


class Targets(NamedTuple):
    """What the critics are fitted to: Q(obs, action) = value."""

    obs: Tensor
    action: Tensor
    value: Tensor
    weight: Tensor


def rollout_value(rollout: Rollout, actor: Actor, critic: Critic, critic_weight: float) -> Tensor:
    """What the actor climbs: the discounted rewards, and a share of the value at the end.

    The critic's gradient over the action is mostly noise, so `actor` is not the one in training.
    """
    final = critic(rollout.final_obs, actor.mode(rollout.final_obs)).mean(0)
    return rollout.returns(critic_weight * final)[0].mean()


@torch.no_grad()
def rollout_targets(rollout: Rollout, final_value: Tensor) -> Targets:
    """The returns from three steps of each rollout."""
    steps = sorted({i * len(rollout.reward) // 3 for i in range(3)})
    targets = Targets(rollout.obs, rollout.action, rollout.returns(final_value), rollout.weights())
    return mapped(lambda column: torch.cat([column[step] for step in steps]), targets)


def critic_loss(critic: Critic, targets: Targets, input_noise: float) -> Tensor:
    """weight (Q(s + noise, a + noise) - value)^2."""
    inputs = torch.cat([targets.obs, targets.action], 1)
    inputs.add_(torch.randn_like(inputs), alpha=input_noise)
    return ((critic(inputs) - targets.value).square() * targets.weight).mean()


class ImaginationMRFIL(ExtendedMRFIL):
    imagined_capacity = 2000

    def __init__(
        self, settings: MRFILSettings, normaliser: Normaliser, actor: Actor, demos: Episodes
    ) -> None:
        super().__init__(settings, normaliser, actor, demos)
        self.starts = Starts(settings, self.landmarks, self.replay, self.imagined)
        self.tracker: Tracker | Course | None = None
        if settings.tracking and self.demos.mixed:
            self.tracker = Tracker(self.demos)
        elif settings.tracking and not settings.directed:
            self.tracker = Course(normaliser)
        self.predicted_reward = PredictedReward(normaliser) if settings.task_reward else None
        self.weights = torch.tensor([1.0, 0.0])
        """Of the imitation reward and of the task's."""

    def fit_model(self, progress: Progress) -> Metrics:
        metrics = super().fit_model(progress)
        if isinstance(self.tracker, Course):  # For as long as the clone.
            updates = self.settings.bc_updates or default_updates(len(self.demos))
            self.tracker.fit(self.demos, updates)
        return metrics

    def begin_round(self, new_steps: int) -> Metrics:
        self.starts.find_episode_starts()
        metrics = super().begin_round(new_steps)
        if self.predicted_reward is not None:
            for batch in unbind(Sampler({self.replay: 1}).batches(math.ceil(new_steps / 2), 128)):
                loss = self.graphs.run(self.predicted_reward.update, batch)
                self.means.add(task_reward_loss=loss)
            self.predicted_reward.experience += new_steps * max(self.standing, LEAST_STANDING)
            self.weights[0] = self.imitation_weight()
            self.weights[1] = self.settings.task_reward / max(self.imitation_lead(), 1)
        return metrics

    def make_updates(self, count: int) -> None:
        size = self.settings.batch_size
        for real in unbind(unflatten(self.real_targets(count * size), count, size)):
            self.make_update(self.imagine_and_update, real)

    def update(self, backup: Backup, train_actor: bool = True) -> UpdateMetrics:
        """For MBSR, where one-step targets stand in for the real steps' returns."""
        value = backup.target(self.next_value(backup.next_obs))
        targets = Targets(backup.obs, backup.action, value, torch.ones_like(value))
        return self.imagine_and_update(targets, train_actor)

    def imagine_and_update(self, known: Targets, train_actor: bool = True) -> UpdateMetrics:
        settings, start, metrics = self.settings, on_host(self.starts.sample), UpdateMetrics()
        train_actor = train_actor and self.actors_turn
        with torch.set_grad_enabled(train_actor), small_products() as large_products:
            observed = self.observed(start)
            action, log_prob = self.actor(observed).sample_with_log_prob()
            rollout = differentiable_rollout(
                act=lambda obs: self.actor(self.observed(obs)).sample(),
                model=self.model.sample,
                reward=large_products(self.imagined_reward),
                obs=start,
                first_action=action,
                horizon=settings.model_horizon,
                gamma=settings.gamma,
            )
            if train_actor:
                weight = settings.final_value_weight
                value = rollout_value(rollout, self.exported_actor, self.target_critic, weight)
                if self.tracker:
                    value = value - on_host(self.tracking_weight) * self.tracker.error(rollout)
                metrics = self.update_actor(observed, log_prob, value)
        targets = concatenate([rollout_targets(rollout, self.next_value(rollout.final_obs)), known])
        self.keep_ends(rollout)
        loss = critic_loss(self.critic, targets, settings.critic_input_noise)
        return metrics | self.update_critic(loss)

    def tracking_weight(self) -> float:
        """A gait's fades once the reward has a slope, as the course leads to any shown fall too."""
        settings, full = self.settings, self.settings.full_effort_steps
        weight = settings.tracking * self.imitation_weight()
        if settings.directed or not 0 < full < (steps := int(self.replay.added)):
            return weight
        return weight * max(full / steps, 1 - self.standing) ** 2

    def scored_sparsely(self, steps: Batch) -> Tensor:
        """The last of each `reward_every` imagined steps is scored, and stands for them all."""
        every, horizon = self.settings.reward_every, self.settings.model_horizon
        if every == 1:
            return self.reward(steps)
        scored = select(unflatten(steps, horizon, -1), slice((horizon - 1) % every, None, every))
        reward = self.reward(mapped(lambda it: it.flatten(0, 1), scored)).view_as(scored.terminal)
        return reward[:, None].expand(-1, every, -1).flatten()[-len(steps.obs) :]

    def imagined_reward(self, steps: Batch) -> Tensor:
        reward = self.with_finish(steps._replace(reward=self.scored_sparsely(steps))).known_reward
        if self.predicted_reward is None:
            return reward
        return self.weights[0] * reward + self.weights[1] * self.predicted_reward(steps)

    def real_reward(self, steps: Batch) -> Batch:
        steps = self.with_finish(self.reward.relabel(steps))
        if steps.task_reward is None:
            return steps
        own, task = self.weights
        return steps._replace(reward=own * steps.known_reward + task * steps.task_reward)

    def imitation_lead(self) -> float:
        """It drowns a task reward of any size while the models know little, and then lets go."""
        if self.predicted_reward is None:
            return 1.0
        larger = 1 + 2 * self.settings.task_reward * float(self.predicted_reward.scale)
        return larger * (LET_GO / max(float(self.predicted_reward.experience), 1)) ** 2

    def hold(self) -> float:
        if self.predicted_reward is None:
            return super().hold()
        return super().hold() * 0.5 ** (float(self.predicted_reward.experience) / LET_GO) ** 3

    def imitation_weight(self) -> float:
        return min(self.imitation_lead(), 1)

    @torch.no_grad()
    def keep_ends(self, rollout: Rollout) -> None:
        """The last steps of the rollouts that have neither fallen nor lost their way."""
        settings, reward = self.settings, rollout.reward[-1]
        alive = rollout.discount.prod(0) > settings.gamma**settings.model_horizon / 2
        going_on = torch.zeros_like(reward)
        last = Batch(rollout.obs[-1], rollout.action[-1], rollout.final_obs, going_on, reward)
        kept = alive & (reward > settings.lost_reward)
        on_host(lambda: self.imagined.add(select(last, kept.nonzero()[:, 0])))

    @torch.no_grad()
    def real_targets(self, count: int) -> Targets:
        """Lambda-returns of `count` real steps. These show what the model gets wrong."""
        sampler = Sampler({self.replay: 1}, self.real_reward)
        sequences = sampler.sequences(math.ceil(count / SEQUENCE_LENGTH), SEQUENCE_LENGTH)
        steps = mapped(lambda column: column.flatten(0, 1), sequences.steps)
        next_values = self.target_critic(steps.next_obs, self.actor(steps.next_obs).sample())
        next_values = next_values.mean(0).view(SEQUENCE_LENGTH, -1)
        gamma, td_lambda = self.settings.gamma, self.settings.td_lambda
        value = lambda_returns(blamed(sequences), next_values, gamma, td_lambda).flatten()
        targets = Targets(steps.obs, steps.action, value, torch.ones_like(value))
        return select(targets, torch.randperm(len(value))[:count])
