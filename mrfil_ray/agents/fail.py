"""FAIL: one policy per time step, each trained in turn to match the expert's next states."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from mrfil_ray.agents.agent import Agent
from mrfil_ray.agents.descent import Descent, Metrics
from mrfil_ray.agents.kernel import bandwidth, gram
from mrfil_ray.agents.networks import Actor
from mrfil_ray.agents.replay import Batch, Steps
from mrfil_ray.agents.units import Units
from mrfil_ray.nets.actor import TimedActor, action_of

if TYPE_CHECKING:
    from mrfil_ray.agents.methods import FAILSettings

MOST_SAMPLES = 2000


def log_density(a: Tensor, mean: Tensor, std: float) -> Tensor:
    """Of a Gaussian clipped to [-1, 1], which has mass on the bounds themselves."""
    z = (a - mean) / std
    inside = -0.5 * z.square() - np.log(std)
    return torch.where(a.abs() < 1 - 1e-6, inside, torch.special.log_ndtr(-z * a.sign())).sum(1)


class FAIL(Agent):
    """`signal` is each step's number within its episode."""

    settings: FAILSettings
    span: Tensor
    """The step counts at which the present stage begins and ends."""

    def __init__(self, settings: FAILSettings, units: Units, actor: Actor, demos: Steps) -> None:
        super().__init__(settings, units, actor, demos)
        assert isinstance(actor, TimedActor)
        self.timed, self.seen = actor, 0
        self.tried: list[Batch] = []
        self.register_buffer("span", torch.tensor([0, 0]))
        ends = np.flatnonzero(demos.terminals | demos.timeouts) + 1
        self.starts, self.ends = np.concatenate([[0], ends[:-1]]), ends

    def steps_left(self) -> int:
        """In this stage. Roll-ins grow with the time step, and so does its share of the budget."""
        if self.seen >= self.span[1]:
            lengths = range(int(self.timed.stage) + 1, self.timed.horizon + 1)
            rollouts = max((self.settings.steps - self.seen) // sum(lengths), 1)
            end = self.seen + rollouts * lengths[0] if len(lengths) > 1 else self.settings.steps
            self.span.copy_(torch.tensor([self.seen, end]))
        return int(self.span[1]) - self.seen

    def remember(self, steps: Steps, signal: np.ndarray | None) -> None:
        in_stage = self.seen + np.arange(steps.count) >= int(self.span[0])
        if (rows := in_stage & (signal == int(self.timed.stage))).any():
            self.tried.append(self.units.batch(steps.take(rows)))
        self.seen += steps.count

    def learn(self, count: int) -> Metrics:
        if self.seen < self.span[1]:
            return {}
        stage = int(self.timed.stage)
        if self.tried:
            self.play(
                stage, Batch(*(torch.cat(c)[-MOST_SAMPLES:] for c in zip(*self.tried, strict=True)))
            )
        self.tried = []
        self.timed.stage.fill_((stage + 1) % self.timed.horizon)
        self.span[0] = self.seen
        return self.tally.take() | {"time_step": stage}

    def play(self, stage: int, tried: Batch) -> None:
        """Descend on the IPM between the expert's next states and the importance-weighted own."""
        settings, (s, a, _, s2, _) = self.settings, tried
        rows = np.minimum(self.starts + stage, self.ends - 1)[:MOST_SAMPLES]
        expert = self.units.batch(self.demos.take(rows)).s2
        kernel = gram(
            torch.cat([s2, s, expert]),
            bandwidth(torch.cat([expert, s2]), settings.bandwidth_quantile),
        )
        exploring = log_density(
            a, action_of(self.timed.parameters_at(stage), s).detach(), settings.exploring_std
        )
        layers = [p[stage].detach().clone().requires_grad_() for p in self.timed.net.parameters()]
        descent = Descent(layers, settings.game_lr)
        best, kept = torch.tensor(torch.inf), layers
        for _ in range(settings.game_updates):
            now = log_density(a, action_of(layers, s), settings.policy_std)
            weights = (now - exploring).exp()
            # Weights average 1 at each state, so adding (1 - weight) of the state itself changes
            # no expectation. It takes out the noise, and the gain from reweighting states.
            mass = torch.cat(
                [weights, 1 - weights, torch.full_like(expert[:, 0], -len(s) / len(expert))]
            ) / len(s)
            witness = kernel @ mass.detach()
            ipm = (mass.detach() @ witness).clamp(min=0).sqrt()
            if ipm < best:
                best, kept = ipm, [layer.detach().clone() for layer in layers]
            descent.step(mass @ witness / (ipm + 1e-8))
        with torch.no_grad():
            for stacked, layer in zip(self.timed.net.parameters(), kept, strict=True):
                stacked[stage : stage + 2] = layer  # The next step starts from this one's policy.
        self.tally.add(ipm=best)
