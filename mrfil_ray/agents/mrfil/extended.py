"""What the default adds around the paper's update. A setting turns each addition off."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from mrfil_ray.agents.mrfil.anchor import Anchor
from mrfil_ray.agents.mrfil.paper import PaperMRFIL
from mrfil_ray.agents.mrfil.settings import MRFILSettings
from mrfil_ray.agents.mrfil.smoothing import Smoother
from mrfil_ray.agents.mrfil.starts import Landmarks
from mrfil_ray.agents.sac.supervised import EXPERT_BATCH_SIZE, CloningTarget
from mrfil_ray.data.batch import Batch, mapped, unbind
from mrfil_ray.data.episodes import Episodes
from mrfil_ray.data.sampler import Sampler
from mrfil_ray.nets.actor import Actor
from mrfil_ray.nets.metrics import Metrics, Progress
from mrfil_ray.nets.mixing import Demos
from mrfil_ray.nets.normaliser import Normaliser
from mrfil_ray.rewards.constant import ConstantReward
from mrfil_ray.rewards.discriminator import DiscriminatorReward
from mrfil_ray.rewards.reward import Reward, reward_class
from mrfil_ray.rewards.settings import ENSEMBLE_REWARDS, DiscriminatorSettings

UNMOVED = 0.05
"""In spreads. A feature that stays where its episode began, as a new goal does, has not strayed."""
HELD_STEPS = 10
"""The first ones of each demonstration, which `opening_hold` clones."""


class ExtendedMRFIL(PaperMRFIL):
    """Under sensor noise, only the actor sees observations. All else works on smoothed states."""

    settings: MRFILSettings

    def __init__(
        self, settings: MRFILSettings, normaliser: Normaliser, actor: Actor, demos: Episodes
    ) -> None:
        super().__init__(settings, normaliser, actor, demos)
        self.smoother = Smoother(settings.sensor_noise, demos)
        if settings.sensor_noise:
            noise = normaliser.features.noise(normaliser.tensor(np.array(settings.sensor_noise)))
            self.sensor_noise = noise * normaliser.gain
            self.demos = Demos(self.smoother.demos, normaliser)
        self.landmarks = Landmarks(self.demos)
        self.anchor = Anchor(actor) if settings.anchor_hold else None
        if settings.reward not in ENSEMBLE_REWARDS:
            self.reward = other_reward(settings, normaliser, self.smoother.demos)

    def mbsr(self, progress: Progress) -> Metrics:
        if self.reward is not self.ensemble:  # That one is the reward-model actor's to fit.
            self.reward.fit()
        return super().mbsr(progress)

    def remember(self, steps: Episodes) -> None:
        super().remember(self.smoother.rounds(steps, self.settings.round_steps))

    def is_lost(self) -> bool:
        """As a runner on its back is, where that ends no episode."""
        steps = self.settings.give_up_steps
        if not steps or len(self.replay) < steps:
            return False
        last = self.replay.added.to(self.replay.device) - 1
        _, time = self.replay.clock(last)
        newest, first = self.replay.newest(steps).obs, self.replay.at(last - time).obs
        moved = (newest - first).abs().amax(0) > UNMOVED
        return int(time) + 1 >= steps and bool((self.landmarks.beyond(newest) & moved).any())

    def observed(self, obs: Tensor) -> Tensor:
        """What the sensors would make of these states."""
        if not self.settings.sensor_noise:
            return obs
        return obs.addcmul(self.sensor_noise, torch.randn_like(obs))

    def update_share(self) -> float:
        """The share of the set updates to make: all at first, and later by how much is amiss."""
        settings, full = self.settings, self.settings.full_effort_steps
        needed = min(max(1 - self.standing, settings.min_update_share), settings.max_update_share)
        return min(max((full / int(self.replay.added)) ** 2, needed), 1) if full else 1

    def update_to_data_ratio(self) -> float:
        """Low in the very first steps, when the actor would learn the model's mistakes."""
        full = self.settings.full_effort_steps
        warm_up = min(6 * int(self.replay.added) / full, 1) if full else 1
        return self.settings.updates_per_step * self.update_share() * warm_up

    def begin_round(self, new_steps: int) -> Metrics:
        metrics = super().begin_round(new_steps)
        settings, share = self.settings, self.update_share()
        if settings.online_model:
            self.update_model(math.ceil(new_steps * settings.model_updates_per_step * share))
        if self.anchor:
            self.anchor.follow(self.exported_actor, self.replay, self.standing, new_steps)
        self.actor_optimiser.lr = settings.actor_lr * share**settings.actor_lr_fading
        return metrics

    def update_model(self, count: int) -> None:
        share = self.settings.model_demo_share
        sampler = Sampler({self.demos: share, self.replay: 1 - share})
        for batch in unbind(demos_last(sampler, count, self.settings.model_batch_size)):
            self.means.add(model_loss=self.graphs.run(self.model.update, batch))

    def cloning_targets(self, visited: Tensor) -> Iterator[CloningTarget]:
        """Past the expert's own reward, more of it only exploits the ensemble, so BC holds on."""
        yield from super().cloning_targets(visited)
        if self.settings.bc_hold:
            obs = self.observed(self.landmarks.sample(EXPERT_BATCH_SIZE))
            yield CloningTarget(obs, self.clone.mode(obs), self.hold())
        if self.settings.opening_hold and len(self.held_rows):
            yield self.opening_target()
        if self.anchor:
            weight = self.settings.anchor_hold * self.anchor.trust
            yield CloningTarget(visited, self.anchor.actor.mode(visited), weight)

    @cached_property
    def held_rows(self) -> Tensor:
        return torch.from_numpy(np.flatnonzero(self.demos.episodes.time < HELD_STEPS))

    def opening_target(self) -> CloningTarget:
        """Waiting at the start can pay better than setting off, until it ends in a fall."""
        picks = torch.randint(len(self.held_rows), (EXPERT_BATCH_SIZE // 2,), device="cpu")
        obs, action, *_ = self.demos.at(self.held_rows[picks])
        obs = obs.add(self.normaliser.noise_like(obs), alpha=self.settings.start_noise)
        return CloningTarget(self.observed(obs), action, self.settings.opening_hold)

    def hold(self) -> float:
        return self.settings.bc_hold * self.standing**3


def other_reward(settings: MRFILSettings, normaliser: Normaliser, demos: Episodes) -> Reward:
    if settings.reward == "adversarial":
        return DiscriminatorReward(DiscriminatorSettings(), normaliser, demos)
    kind = ConstantReward if settings.reward == "constant" else reward_class(settings.reward)
    return kind(settings, normaliser, demos)


def demos_last(sampler: Sampler, count: int, size: int) -> Batch:
    """Batches with the first store's rows at their end. Published runs round by this order."""
    _, rows = next(sampler.shares(size))
    return mapped(lambda column: column.roll(-rows, 1), sampler.batches(count, size))
