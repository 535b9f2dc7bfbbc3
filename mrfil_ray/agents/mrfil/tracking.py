"""How far imagined rollouts stray from where the demonstrator would have gone next.

Demonstrations show a path, but not how to get back to it. That is learned in the model.
"""

from functools import cached_property

import torch
from torch import Tensor

from mrfil_ray.agents.rollouts import Rollout
from mrfil_ray.data.batch import pick
from mrfil_ray.nets.mixing import Demos

CANDIDATES = 24
"""The nearest demonstrated rows, among which a rollout's start is placed."""
RIDGE = 0.3
"""Holds the mixture that is fitted to a start near the episode that it is built on."""
PAUSED = 0.35
"""The pace below which a row is skipped."""
TOLERANCE = 0.1
"""Of a feature on which all episodes agree. It grows with their differences at that point."""
OVERSHOOT = 3
"""Steps for which an episode's last move goes on, as it ends at the very edge of success."""


class Tracker:
    def __init__(self, demos: Demos) -> None:
        self.demos = demos

    @cached_property
    def spans(self) -> Tensor:
        """As [row, partner, feature]: where each partner is, from where the row is."""
        obs = self.demos.whole.obs
        return obs[self.demos.alignment.matches] - obs[:, None]

    @cached_property
    def outcomes(self) -> tuple[Tensor, Tensor]:
        """The same for each row's next state, and the weights of its features."""
        after = self.demos.whole.next_obs
        spans = after[self.demos.alignment.matches] - after[:, None]
        return spans, 1 / (spans.square().mean(1) / 2 + TOLERANCE**2)

    @cached_property
    def projections(self) -> Tensor:
        """For each row, from a state's offset to the partners' weights that explain it best."""
        ridge = RIDGE * torch.eye(self.spans.shape[1], device=self.spans.device)
        return torch.linalg.solve(self.spans @ self.spans.mT + ridge, self.spans)

    @cached_property
    def order(self) -> tuple[Tensor, Tensor]:
        """The rows that are no pause, and the place among them of each row's episode's end."""
        pace = self.demos.alignment.pace
        last = torch.from_numpy(self.demos.episodes.later(len(pace))).to(pace.device)
        (moving,) = (pace.index_fill(0, last, 1) > PAUSED).nonzero(as_tuple=True)
        return moving, torch.searchsorted(moving, last)

    def place(self, start: Tensor) -> tuple[Tensor, Tensor]:
        """The row, and the weights of its partners, that come nearest each start."""
        obs = self.demos.whole.obs
        near = torch.cdist(start, obs).topk(min(CANDIDATES, len(obs)), largest=False).indices
        offsets = start[:, None] - pick(obs, near)
        mixtures = (pick(self.projections.mT, near).mT * offsets[:, :, None]).sum(3)
        misses = offsets - (mixtures[..., None] * pick(self.spans, near)).sum(2)
        best = (misses.square().sum(2) + RIDGE * mixtures.square().sum(2)).argmin(1)
        every = torch.arange(len(start), device=start.device)
        return near[every, best], mixtures[every, best]

    @torch.no_grad()
    def references(self, start: Tensor, horizon: int) -> tuple[Tensor, Tensor]:
        """The states that follow each start, as [step, start, feature], and their weights."""
        batch, stride, (moving, ends) = self.demos.whole, self.demos.stride, self.order
        row, mixture = self.place(start)
        steps = stride * torch.arange(horizon, device=row.device)[:, None]
        ahead = torch.searchsorted(moving, row) + steps
        rows = moving[ahead.minimum(ends[row])]
        beyond = (ahead - ends[row]).clamp(0, OVERSHOOT)[..., None] / stride
        own = torch.lerp(pick(batch.obs, rows), pick(batch.next_obs, rows), 1 + beyond)
        spans, weights = (pick(each, rows) for each in self.outcomes)
        return own + (mixture[..., None] * spans).sum(2), weights

    def error(self, rollout: Rollout) -> Tensor:
        """Summed over the steps until termination. Far off, it grows only like a distance."""
        visited = rollout.next_obs()
        wanted, weights = self.references(rollout.obs[0], len(visited))
        return rollout.total((((visited - wanted).square() * weights).mean(2) + 0.1).sqrt())
