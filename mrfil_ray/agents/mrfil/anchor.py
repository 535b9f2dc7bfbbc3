"""What keeps a good gait good.

Reward and model say little about how a policy fares in the rare states where episodes fail, so
updates wander in and out of falls. Only real episodes show that a policy is sound.
"""

import copy

import torch
from torch import Tensor, nn

from mrfil_ray.data.episodes import Outcome
from mrfil_ray.data.stores import ReplayBuffer
from mrfil_ray.nets.actor import Actor
from mrfil_ray.nets.optim import polyak_update

SOUND_STEPS = 3000
"""Without a fall, after which a policy is trusted in full. The anchor then lags by as many."""
RECENT_STEPS, LEAST_SPREAD = 1000, 0.7
"""Recent states that vary less than this, against the demonstrated ones, have come to rest."""


class Anchor(nn.Module):
    """An average of the policy that lags the more, the more the policy is trusted."""

    steps: Tensor
    """Of this run alone, so that reused steps earn its policy no trust."""

    def __init__(self, actor: Actor) -> None:
        super().__init__()
        self.actor = copy.deepcopy(actor).requires_grad_(False)
        self.register_buffer("steps", torch.tensor(0, device="cpu"))
        self.trust = 0.0

    def follow(self, policy: Actor, replay: ReplayBuffer, standing: float, new_steps: int) -> None:
        self.steps += new_steps
        grown = max(1 - (SOUND_STEPS / int(self.steps)) ** 2, 0)
        self.trust = grown * (standing * soundness(replay)) ** 3
        own, newer = (list[Tensor](each.parameters()) for each in (self.actor, policy))
        polyak_update(own, newer, new_steps / (new_steps + SOUND_STEPS * self.trust))


def soundness(replay: ReplayBuffer) -> float:
    """From 0 just after a fall, a correction or a failure, or at rest, to 1."""
    steps = replay.newest(SOUND_STEPS)
    amiss = (steps.terminal > 0) | (steps.corrected == 1) | (steps.outcome == Outcome.FAILURE)
    since = (amiss.flip(0).cumsum(0) == 0).sum()
    spreads = steps.obs[-RECENT_STEPS:].std(0, correction=0)
    spread = spreads[spreads > 0].nanmedian().nan_to_num()
    return int(since) / SOUND_STEPS * min(float(spread) / LEAST_SPREAD, 1)
