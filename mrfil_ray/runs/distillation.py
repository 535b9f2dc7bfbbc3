"""Going on from an earlier run's policy, by teaching its actions to the new actor.

Its weights would not do: the normaliser and the features follow the demonstrations, and the
networks the settings, and either may have changed.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from mrfil_ray.agents.agent import Agent
from mrfil_ray.agents.bc.settings import CloningSettings
from mrfil_ray.data.batch import concatenate
from mrfil_ray.data.decisions import Decisions
from mrfil_ray.data.episodes import Episodes
from mrfil_ray.nets.metrics import Metrics, Progress, to_metrics
from mrfil_ray.nets.optim import default_updates, minimise
from mrfil_ray.nets.soap import Soap
from mrfil_ray.policies.load import OnnxPolicy

MOST_ROWS, BATCH_SIZE = 50_000, 256


def as_acted_by(teacher: OnnxPolicy, steps: Episodes, decisions: Decisions) -> Episodes:
    """The newest rows, with the teacher's actions. It runs along them, as it may have memory."""
    steps = replace(steps.take(slice(-MOST_ROWS, None)), last_rows=None)
    actions = np.zeros((len(steps), len(teacher(steps.observations[0], 0))), np.float32)
    for row, starts in enumerate(np.diff(steps.episode, prepend=-1) != 0):
        if starts:
            teacher.state = []
        actions[row] = teacher(steps.observations[row], int(steps.time[row]))
    taught = decisions.of(replace(steps, actions=actions))
    return replace(decisions.of(steps), actions=taught.actions)


def distil(
    agent: Agent, teacher: OnnxPolicy, seen: Sequence[Episodes], progress: Progress
) -> Metrics:
    """The actor's mode becomes the teacher's action, and its exploration noise stays as it is."""
    actor, decisions = agent.actor, Decisions(agent.settings)
    parts = [as_acted_by(teacher, steps, decisions) for steps in seen if len(steps)]
    batch = concatenate([agent.normaliser.batch(part) for part in parts])
    obs, action = batch.obs, batch.action.clamp(-1, 1)
    scale = action.var(0, correction=0).mean() + 1e-4
    with torch.no_grad():
        log_std = actor(obs).log_std

    def draw() -> Tensor:
        return torch.randint(len(obs), (BATCH_SIZE,), device=obs.device)

    def loss(rows: Tensor) -> Tensor:
        own = actor(obs[rows])
        error = (own.mode() - action[rows]).square().mean() / scale
        return error + 0.2 * (own.log_std - log_std[rows]).square().mean()

    settings = agent.settings if isinstance(agent.settings, CloningSettings) else CloningSettings()
    with torch.device(obs.device):
        optimiser = Soap(actor.parameters(), settings.bc_lr, max_size=settings.max_matrix_size)
    updates = settings.bc_updates or default_updates(len(obs))
    last = minimise(loss, draw, optimiser, updates, progress)
    agent.go_on_from_actor()
    return to_metrics(distillation_loss=last)
