import math

import numpy as np
import torch
from torch import Tensor

from mrfil_ray.agents.agent import Agent
from mrfil_ray.agents.fail.settings import FAILSettings
from mrfil_ray.data.batch import Batch, concatenate, select
from mrfil_ray.data.episodes import Episodes
from mrfil_ray.nets.actor import TimedActor, action_of
from mrfil_ray.nets.metrics import Metrics, to_metrics
from mrfil_ray.nets.normaliser import Normaliser
from mrfil_ray.nets.optim import AdamW
from mrfil_ray.rewards.kernel import bandwidth

MOST_SAMPLES = 2000


def log_density(action: Tensor, mean: Tensor, std: float) -> Tensor:
    """Of a Gaussian clipped to [-1, 1], which has mass on the bounds themselves."""
    z = (action - mean) / std
    inside, on_bound = -0.5 * z.square() - math.log(std), torch.special.log_ndtr(-z * action.sign())
    return torch.where(action.abs() < 1 - 1e-6, inside, on_bound).sum(1)


def gram(points: Tensor, width: Tensor) -> Tensor:
    # In double precision: the squared distances come from a difference of large products.
    scaled = points.double() / width
    return (-0.5 * torch.cdist(scaled, scaled).square()).exp().float()


def minimise_ipm(
    start: list[Tensor], tried: Batch, expert: Tensor, settings: FAILSettings
) -> tuple[list[Tensor], Tensor]:
    """Descend on the IPM between the expert's next states and the importance-weighted own.

    `start` holds the parameters that `tried` was explored with. Returns the best, and their IPM.
    """
    obs, action, next_obs = tried.obs, tried.action, tried.next_obs
    width = bandwidth(torch.cat([expert, next_obs]), settings.bandwidth_quantile)
    kernel = gram(torch.cat([next_obs, obs, expert]), width)
    exploring = log_density(action, action_of(start, obs).detach(), settings.exploring_std)
    expert_mass = torch.full_like(expert[:, 0], -len(obs) / len(expert))
    parameters = [p.detach().clone().requires_grad_() for p in start]
    optimiser = AdamW(parameters, settings.game_lr)
    best, least = parameters, torch.tensor(torch.inf)
    for _ in range(settings.game_updates):
        density = log_density(action, action_of(parameters, obs), settings.policy_std)
        weights = (density - exploring).exp()
        # Weights average 1 at each state, so adding (1 - weight) of the state itself changes
        # no expectation. It takes out the noise, and the gain from reweighting states.
        mass = torch.cat([weights, 1 - weights, expert_mass]) / len(obs)
        witness = kernel @ mass.detach()
        ipm = (mass.detach() @ witness).clamp(min=0).sqrt()
        if ipm < least:
            best, least = [p.detach().clone() for p in parameters], ipm
        optimiser.step(mass @ witness / (ipm + 1e-8))
    return best, least


class FAIL(Agent):
    settings: FAILSettings
    actor: TimedActor
    span: Tensor
    """The step counts at which the present stage begins and ends."""

    def __init__(
        self, settings: FAILSettings, normaliser: Normaliser, actor: TimedActor, demos: Episodes
    ) -> None:
        super().__init__(settings, normaliser, actor, demos)
        self.seen, self.tried = 0, list[Batch]()
        self.register_buffer("span", torch.tensor([0, 0]))
        edges = np.flatnonzero(np.diff(demos.episode)) + 1
        self.demo_starts, self.demo_ends = np.append(0, edges), np.append(edges, len(demos))

    @property
    def stage(self) -> int:
        """The time step that is being trained."""
        return int(self.actor.stage)

    def steps_left(self) -> int:
        """In this stage. Roll-ins grow with the time step, and so does its share of the budget."""
        if self.seen >= self.span[1]:
            lengths = range(self.stage + 1, self.actor.horizon + 1)
            rollouts = max((self.settings.steps - self.seen) // sum(lengths), 1)
            end = self.seen + rollouts * lengths[0] if len(lengths) > 1 else self.settings.steps
            self.span.copy_(torch.tensor([self.seen, end]))
        return int(self.span[1]) - self.seen

    def remember(self, steps: Episodes) -> None:
        in_stage = self.seen + np.arange(len(steps)) >= int(self.span[0])
        if (rows := in_stage & (steps.time == self.stage)).any():
            self.tried.append(self.normaliser.batch(steps.take(rows)))
        self.seen += len(steps)

    def learn(self, new_steps: int) -> Metrics:
        if self.seen < self.span[1]:
            return {}
        stage = self.stage
        metrics = self.train_stage(stage) if self.tried else {}
        self.tried = []
        self.actor.stage.fill_((stage + 1) % self.actor.horizon)
        self.span[0] = self.seen
        return metrics | {"time_step": stage}

    def train_stage(self, stage: int) -> Metrics:
        tried = select(concatenate(self.tried), slice(-MOST_SAMPLES, None))
        rows = np.minimum(self.demo_starts + stage, self.demo_ends - 1)[:MOST_SAMPLES]
        expert = self.demos.at(torch.from_numpy(rows)).next_obs
        best, ipm = minimise_ipm(self.actor.parameters_at(stage), tried, expert, self.settings)
        with torch.no_grad():
            for stacked, found in zip(self.actor.net.weights, best, strict=True):
                stacked[stage : stage + 2] = found  # The next step starts from this one's policy.
        return to_metrics(ipm=ipm)
