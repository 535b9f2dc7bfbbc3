"""The change between the environment's units and the learner's."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mrfil_ray.agents.replay import Batch, Steps

STATE_LIMIT = 15.0
"""States are cut off this many spreads from the demonstrations' mean."""
SAMPLE = 200_000
"""The most rows that statistics are taken from."""


class Units(nn.Module):
    """Standardised states and one-step changes, and actions in [-1, 1]."""

    fitted: Tensor
    mean: Tensor
    gain: Tensor
    limit: Tensor
    change_mean: Tensor
    change_spread: Tensor
    action_spread: Tensor
    low: Tensor
    high: Tensor

    def __init__(self, states: int, low: np.ndarray, high: np.ndarray) -> None:
        super().__init__()
        self.states, self.actions = states, len(low)
        for name, value in {
            "fitted": torch.tensor(False),
            "mean": torch.zeros(states),
            "gain": torch.ones(states),
            "limit": torch.tensor(torch.finfo().max),
            "change_mean": torch.zeros(states),
            "change_spread": torch.ones(states),
            "action_spread": torch.ones(self.actions),
            "low": torch.tensor(low, dtype=torch.float32),
            "high": torch.tensor(high, dtype=torch.float32),
        }.items():
            self.register_buffer(name, value)

    def fit(self, demos: Steps) -> None:
        """Take the scales from demonstrations.

        A column that they never vary has no known scale and teaches nothing, so it is ignored.
        """
        demos = demos.spaced(SAMPLE)
        seen = self.tensor(np.concatenate([demos.observations, demos.next_observations])).double()
        self.mean.copy_(seen.mean(0))
        self.gain.copy_(torch.where(varies(seen), 1 / spread(seen), 0))
        self.limit.fill_(STATE_LIMIT)
        self.fitted.fill_(True)
        s, a, _, s2, _ = self.batch(demos)
        self.change_mean.copy_((s2 - s).mean(0))
        self.change_spread.copy_(spread(s2 - s) + 1e-3)
        if a.shape[1]:
            self.action_spread.copy_(a.std(0, correction=0) + 0.01)

    def tame(self, steps: Steps) -> None:
        """Rescale only the columns that are far from unit size, from random steps.

        Those say too little of where a good policy goes to standardise by.
        """
        seen = self.tensor(steps.observations).double()
        std = seen.std(0)
        self.fitted.fill_(True)
        self.gain.copy_(torch.where(varies(seen), std.clamp(0.01, 10) / std, 1))
        self.mean.copy_(torch.where((seen.mean(0) * self.gain).abs() > 10, seen.mean(0), 0))

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(np.array(array, dtype=np.float32)).to(self.mean.device)

    def state(self, observation: Tensor) -> Tensor:
        return ((observation - self.mean) * self.gain).clamp(-self.limit, self.limit)

    obs = state

    def change(self, s: Tensor, s2: Tensor) -> Tensor:
        return (s2 - s - self.change_mean) / self.change_spread

    def after(self, s: Tensor, change: Tensor) -> Tensor:
        s2 = torch.addcmul(s + self.change_mean, change, self.change_spread)
        return F.hardtanh(s2, -STATE_LIMIT, STATE_LIMIT)

    def action(self, action: Tensor) -> Tensor:
        return (2 * action - self.low - self.high) / (self.high - self.low).clamp(min=1e-30)

    def env_action(self, a: Tensor) -> Tensor:
        return torch.lerp(self.low, self.high, (a + 1) / 2).clamp(self.low, self.high)

    def batch(self, steps: Steps) -> Batch:
        """`steps` in the learner's units, with no reward yet."""
        actions, done = self.tensor(steps.actions), self.tensor(steps.terminals)
        return Batch(
            self.state(self.tensor(steps.observations)),
            self.action(actions) if actions.shape[1] else actions,
            torch.zeros_like(done),
            self.state(self.tensor(steps.next_observations)),
            done,
        )

    def draw(self, steps: Steps, count: int) -> Batch:
        """Random rows. Only they are converted, so `steps` may be larger than memory."""
        return self.batch(steps.take(torch.randint(steps.count, (count,), device="cpu").numpy()))


def spread(x: Tensor) -> Tensor:
    """Each column's standard deviation, raised where rare spikes would dwarf it."""
    return torch.maximum(x.std(0, correction=0), (x.amax(0) - x.amin(0)) / STATE_LIMIT)


def varies(x: Tensor) -> Tensor:
    """Which columns change by more than float32's rounding, or a simulator's."""
    return x.amax(0) - x.amin(0) > 5e-7 * x.abs().amax(0) + 1e-12
