"""Behaviour cloning."""

from __future__ import annotations

from typing import TYPE_CHECKING

from torch import Tensor

from mrfil_ray.agents.agent import Agent, Phase
from mrfil_ray.agents.descent import Metrics, Progress, fit
from mrfil_ray.agents.networks import Actor
from mrfil_ray.agents.replay import Batch, Steps
from mrfil_ray.agents.soap import Soap
from mrfil_ray.agents.units import Units

if TYPE_CHECKING:
    from mrfil_ray.agents.methods import CloningSettings


def cloning_loss(actor: Actor, batch: Batch, units: Units, log_std: float) -> Tensor:
    """Squared error of the action, and a pull towards the exploration noise to start from."""
    mean, now = actor.net(batch.s).chunk(2, 1)
    error = (mean.tanh() - batch.a).square().mean() / units.action_spread.square().mean()
    return 0.5 * error + 0.1 * (now - log_std).square().mean()


def cloning_descent(actor: Actor, rows: int) -> Soap:
    """SOAP would learn a few hundred rows by heart, so weights decay more when rows are few."""
    return Soap(actor.parameters(), 3e-3, min(400 / rows, 2))


def clone(agent: Agent, settings: CloningSettings, progress: Progress) -> Metrics:
    """Fit the agent's actor to the demonstrated actions."""

    def loss() -> Tensor:
        batch = agent.units.draw(agent.demos, 128)
        return cloning_loss(agent.actor, batch, agent.units, settings.initial_log_std)

    updates = fit_length(settings.bc_updates, agent.demos)
    descent = cloning_descent(agent.actor, agent.demos.count)
    agent.tally.add(bc_loss=fit(descent, loss, updates, progress))
    return agent.tally.take()


def fit_length(updates: int | None, demos: Steps) -> int:
    """As set or, by default, 1,500 updates and more for ample demonstrations."""
    return updates or int(min(max(1500, demos.count / 4), 20_000))


class Cloning(Agent):
    settings: CloningSettings

    def phases(self) -> dict[str, Phase]:
        return {"cloning": lambda progress: clone(self, self.settings, progress)}
