"""The adversarial reward of GAIL and SAM."""

import math
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from mrfil_ray.data.batch import Batch
from mrfil_ray.data.episodes import Episodes
from mrfil_ray.data.stores import ReplayBuffer
from mrfil_ray.nets.graphs import Graphs
from mrfil_ray.nets.metrics import Metrics, RunningMeans, UpdateMetrics
from mrfil_ray.nets.mlp import MLP
from mrfil_ray.nets.normaliser import Normaliser
from mrfil_ray.nets.optim import AdamW
from mrfil_ray.rewards.reward import Reward, with_finish
from mrfil_ray.rewards.settings import DiscriminatorSettings


class DiscriminatorReward(Reward):
    """-log(1 - D), where D tells demonstrated transitions from the learner's."""

    settings: DiscriminatorSettings
    ending_rate: Tensor
    """The share of the learner's steps that terminate."""

    def __init__(
        self, settings: DiscriminatorSettings, normaliser: Normaliser, demos: Episodes
    ) -> None:
        if settings.termination == "success":
            # Every demonstration finished, whether or not its format could say so.
            demos = replace(demos, terminals=demos.terminals | demos.timeouts)
        super().__init__(settings, normaliser, demos)
        self.expert_ending_rate = float(demos.terminals.mean())
        second = normaliser.obs_size if settings.observations_only else normaliser.action_size
        sizes = [normaliser.obs_size + second, *settings.discriminator_hidden, 1]
        self.net = MLP(sizes, activation=torch.tanh)
        self.optimiser = AdamW(self.net.parameters(), settings.discriminator_lr)
        self.graphs = Graphs()
        self.register_buffer("ending_rate", torch.tensor(0.0))

    def inputs(self, batch: Batch) -> Tensor:
        second = self.normaliser.change(batch) if self.settings.observations_only else batch.action
        return torch.cat([batch.obs, second], 1)

    def forward(self, batch: Batch) -> Tensor:
        return F.softplus(self.net(self.inputs(batch)))[:, 0]

    def relabel_with_finish(self, batch: Batch, gamma: float) -> Batch:
        """With `absorbing`, termination leads to one more state, whose reward is DAC's."""
        batch = self.relabel(batch)
        if not self.settings.absorbing:
            return batch
        # For one state, the best D is the expert's share of the visits to it.
        odds = self.expert_ending_rate / (self.ending_rate + self.expert_ending_rate / 20 + 1e-9)
        return with_finish(batch, odds.log1p(), gamma)

    def update(self, replay: ReplayBuffer, new_steps: int) -> Metrics:
        means, size = RunningMeans(), self.settings.discriminator_batch_size
        for _ in range(math.ceil(new_steps * self.settings.discriminator_updates_per_step)):
            means.add(**self.graphs.run(self.step, replay.sample(size), self.demos.sample(size)))
        return means.take()

    def step(self, learner: Batch, expert: Batch) -> UpdateMetrics:
        inputs = self.inputs(expert), self.inputs(learner)
        penalty = gradient_penalty(self.net, *inputs)
        on_expert, on_learner = self.net(torch.cat(inputs))[:, 0].chunk(2)
        label = self.settings.expert_label
        loss = (F.softplus(on_expert) - label * on_expert).mean() + F.softplus(on_learner).mean()
        self.optimiser.step(loss + self.settings.gradient_penalty * penalty)
        self.ending_rate.lerp_(learner.terminal.mean(), 0.02)
        accuracy = torch.cat([on_expert > 0, on_learner < 0]).float().mean()
        return {"discriminator_loss": loss, "discriminator_accuracy": accuracy}


def gradient_penalty(net: MLP, expert: Tensor, learner: Tensor) -> Tensor:
    """WGAN-GP's: (|gradient| - 1)^2 at random points between the two."""
    between = torch.lerp(expert, learner, torch.rand_like(expert[:, :1])).requires_grad_()
    (gradient,) = torch.autograd.grad(net(between).sum(), between, create_graph=True)
    return (gradient.norm(dim=1) - 1).square().mean()
