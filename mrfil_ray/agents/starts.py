"""The states that MRFIL's branches start from."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from mrfil_ray.agents.replay import Ring

if TYPE_CHECKING:
    from mrfil_ray.agents.mrfil import MRFIL

START_NOISE = 0.1
"""On the first state of a branch, so that the actor practises recovering."""
OPENING, OPENINGS_AMONG = 25, 10_000
"""The steps in which an episode gets under way, and the real steps that those are sought in."""


def starts(agent: MRFIL) -> Tensor:
    """A third each: demonstrated, visited, and where earlier branches ended.

    The last kind joins branches into long imagined episodes, in which slow drifts show. Thinned
    demonstrations hardly show how to get under way, so an actor could come to rest inside its
    gait for good. It then also practises from real openings, and from between demonstrated states.
    """
    count, third = agent.settings.branches, agent.settings.branches // 3
    parts = [ring.sample(third).s2 for ring in (agent.real, agent.imagined) if len(ring)]
    shown = agent.landmarks.draw(count - third * len(parts))
    if agent.thinned:
        inside = shown[: count // 8]
        inside.lerp_(agent.landmarks.draw(count)[: len(inside)], torch.rand_like(inside[:, :1]))
        if len(agent.real):
            parts[0][: third // 2] = openings(agent, third // 2)
    s = torch.cat([*parts, shown])
    return s.add_(torch.randn_like(s).mul_(agent.units.gain > 0), alpha=START_NOISE)


def first_steps(real: Ring) -> Tensor:
    """The places at which episodes begin."""
    places = torch.arange(min(len(real), OPENINGS_AMONG), device=real.rows.device)
    return places[~real.goes_on(places - 1) | (places == 0)]


def openings(agent: MRFIL, count: int) -> Tensor:
    """States from the first steps of real episodes."""
    picks = torch.randint(len(agent.firsts) * OPENING, (count,), device=agent.firsts.device)
    return agent.real.at(agent.firsts[picks // OPENING] + picks % OPENING).s
