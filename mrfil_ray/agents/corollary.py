"""The paper's Corollary A1: the return gap after MBSR, beside its bound."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from mrfil_ray.agents.descent import Metrics

if TYPE_CHECKING:
    from mrfil_ray.agents.mrfil import MRFIL


def bound(gamma: float, model_error: float, policy_error: float) -> float:
    """The right side of Equation 5."""
    drift = gamma * (model_error + policy_error) / (1 - gamma) ** 2
    return 2 * (drift + policy_error / (1 - gamma))


def total_variation(shift: Tensor) -> Tensor:
    """Between two Gaussians of unit covariance whose means are `shift` apart."""
    return torch.erf(shift.norm(dim=1) / math.sqrt(8))


@torch.no_grad()
def return_gap(agent: MRFIL) -> Metrics:
    """Discounted returns under the ensemble's reward, from demonstrated states.

    Neither the expert nor m0 is a density, so both errors are estimates: see its page in docs/.
    """
    gamma, units = agent.settings.gamma, agent.units
    s, a, _, s2, _ = units.draw(agent.smooth, 2000)
    horizon = min(math.ceil(math.log(0.01) / math.log(gamma)), 500)
    expert = float(agent.reward(s, a).mean()) * (1 - gamma**horizon) / (1 - gamma)

    state, alive, learner = s[:100], torch.ones_like(s[:100, 0]), 0.0
    for t in range(horizon):
        action = agent.policy.mode(state)
        learner += gamma**t * float((alive * agent.reward(state, action)).mean())
        state, ending = agent.m0(state, action)
        if not agent.ends_in_success:
            alive = alive * (ending <= 0)

    model_error = float(0.5 * (agent.m0.change(s, a) - units.change(s, s2)).square().sum(1).mean())
    mean, log_std = agent.policy(s)
    policy_error = float(total_variation((mean.tanh() - a) / log_std.exp()).mean())
    return {
        "corollary_expert_return": expert,
        "corollary_learner_return": learner,
        "corollary_gap": abs(expert - learner),
        "corollary_model_error": model_error,
        "corollary_policy_error": policy_error,
        "corollary_bound": bound(gamma, model_error, policy_error),
    }
