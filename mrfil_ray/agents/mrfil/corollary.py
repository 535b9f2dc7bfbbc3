"""The paper's Corollary A1: the return gap after MBSR, beside its bound."""

import math

import torch
from torch import Tensor

from mrfil_ray.data.batch import Batch
from mrfil_ray.nets.actor import Actor
from mrfil_ray.nets.dynamics import DynamicsModel
from mrfil_ray.nets.metrics import Metrics
from mrfil_ray.rewards.reward import Reward

ROLLOUTS = 100


def bound(gamma: float, model_error: float, policy_error: float) -> float:
    """The right side of Equation 5."""
    drift = gamma * (model_error + policy_error) / (1 - gamma) ** 2
    return 2 * (drift + policy_error / (1 - gamma))


def total_variation(shift: Tensor) -> Tensor:
    """Between two Gaussians of unit covariance whose means are `shift` apart."""
    return torch.erf(shift.norm(dim=1) / math.sqrt(8))


@torch.no_grad()
def return_gap(
    actor: Actor, model: DynamicsModel, reward: Reward, expert: Batch, gamma: float, falls: bool
) -> Metrics:
    """Discounted returns from demonstrated states. With `falls`, termination ends a return.

    Neither the expert nor m0 is a density, so both errors are estimates: see its page in docs/.
    """
    horizon = min(math.ceil(math.log(0.01) / math.log(gamma)), 500)
    expert_return = float(reward(expert).mean()) * (1 - gamma**horizon) / (1 - gamma)

    obs = expert.obs[:ROLLOUTS]
    alive, learner_return = torch.ones_like(obs[:, 0]), 0.0
    for t in range(horizon):
        action = actor.mode(obs)
        next_obs, logit = model(obs, action)
        step = Batch(obs, action, next_obs, terminal=(logit > 0).float())
        learner_return += gamma**t * float((alive * reward(step)).mean())
        obs, alive = next_obs, alive * (1 - step.terminal) if falls else alive

    miss = model.change(expert.obs, expert.action) - model.normaliser.change(expert)
    model_error = float(0.5 * miss.square().sum(1).mean())
    policy = actor(expert.obs)
    shift = (policy.mode() - expert.action) / policy.log_std.exp()
    policy_error = float(total_variation(shift).mean())
    return {
        "corollary_expert_return": expert_return,
        "corollary_learner_return": learner_return,
        "corollary_gap": abs(expert_return - learner_return),
        "corollary_model_error": model_error,
        "corollary_policy_error": policy_error,
        "corollary_bound": bound(gamma, model_error, policy_error),
    }
