"""The last word on each action that is sent: a switch's two values, its rate and its range."""

import numpy as np
import torch
from torch import Tensor, nn

from mrfil_ray.nets.features import wrapped
from mrfil_ray.settings.features import FeatureSettings

FAR = 1e30


class Limits(nn.Module):
    """Its buffers restate the settings, so they are no part of a checkpoint."""

    least: Tensor
    most: Tensor
    change: Tensor
    off: Tensor
    on: Tensor
    wraps: Tensor
    whole: Tensor
    columns: Tensor
    relative: Tensor

    def __init__(self, low: np.ndarray, high: np.ndarray, settings: FeatureSettings) -> None:
        super().__init__()
        actions, unset = len(low), [None] * len(low)
        self.settings = settings
        ranges = np.array([pair or (-FAR, FAR) for pair in settings.action_range or unset])
        levels = {action: sorted(pair) for action, *pair in settings.switches or []}
        columns = settings.relative_actions or unset
        values: dict[str, list[float]] = {
            "least": ranges[:, 0].clip(low, high).tolist(),
            "most": ranges[:, 1].clip(low, high).tolist(),
            "change": [most or FAR for most in settings.max_action_change or unset],
            "off": [levels.get(i, [0.0])[0] for i in range(actions)],
            "on": [levels.get(i, [0.0])[-1] for i in range(actions)],
            "wraps": [i in (settings.action_angles or []) for i in range(actions)],
            "whole": [i in (settings.discrete_actions or []) for i in range(actions)],
            "columns": [column or 0 for column in columns],
            "relative": [column is not None for column in columns],
        }
        for name, value in values.items():
            self.register_buffer(name, torch.tensor(value), persistent=False)

    def switched(self, action: Tensor) -> Tensor:
        if not self.settings.switches:
            return action
        nearer = torch.where(2 * action > self.off + self.on, self.on, self.off)
        return torch.where(self.off < self.on, nearer, action)

    def at_rate(self, action: Tensor, last: Tensor, started: Tensor, observation: Tensor) -> Tensor:
        """An episode's first target is held near where the arm is. Other first actions are free."""
        if not self.settings.max_action_change:
            return action
        first = torch.where(self.relative, observation[:, self.columns], action)
        change = action - torch.where(started > 0, last, first)
        change = torch.where(self.wraps, wrapped(change), change)
        return action - (change - change.clamp(-self.change, self.change))

    def in_range(self, action: Tensor) -> Tensor:
        action = action.clamp(self.least, self.most)
        return (
            action.round().where(self.whole, action) if self.settings.discrete_actions else action
        )
