"""More demonstrations out of a few, by mixing them step for step.

How a task is done changes almost linearly with where its objects and its goal are, in whatever
frames and units. So episodes that are aligned in time mix into ones for other places.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mrfil_ray.data.batch import Batch, pick, select
from mrfil_ray.data.episodes import Episodes
from mrfil_ray.data.stores import RecordedStore
from mrfil_ray.nets.features import PAIRED_WEIGHT
from mrfil_ray.nets.normaliser import Normaliser

PARTNERS = 4
"""The other episodes that each is mixed with: those that begin and end most like it.

A lone episode is its own partner.
"""
MOST_EPISODES, MOST_ROWS, MOST_LENGTH = 30, 20_000, 2000
WEIGHT = 0.7
"""The standard deviation of each partner's weight, which may be negative."""
BLUR, FINE_BLUR = 0.13, 0.025
"""The noise on features in a fit. The differences, or else all present ones, get the finer."""
BLURRED_ROWS = 500
"""There is less of it where there are more rows than this."""
MOST_KEPT = 2**21
"""Up to this many observed values, all rows are converted once, rather than at each draw."""


class Alignment(NamedTuple):
    matches: Tensor
    """As [row, partner]: the partner's row that is as far on with the task."""
    pace: Tensor
    """How many steps the partners take while the row lasts, up to 1."""


def mixable(demos: Episodes) -> bool:
    """Whether the episodes are whole, and few enough to gain from mixing."""
    if not 0 < len(demos) <= MOST_ROWS or demos.thinned:
        return False
    starts, ends = demos.spans()
    return len(starts) <= MOST_EPISODES and (ends - starts).max() <= MOST_LENGTH


def warping_path(one: Tensor, other: Tensor) -> np.ndarray:
    """By dynamic time warping: pairs of rows, from both first ones to both last."""
    costs = torch.cdist(one, other).cpu().numpy().astype(float)
    total = np.full((len(one) + 1, len(other) + 1), np.inf)
    total[0, 0] = 0
    for i, cost in enumerate(costs):
        along = cost.cumsum()
        entry = np.minimum(total[i, :-1], total[i, 1:]) - (along - cost)
        total[i + 1, 1:] = along + np.minimum.accumulate(entry)
    path = [(len(one), len(other))]
    while path[-1] != (1, 1):
        i, j = path[-1]
        path.append(min([(i - 1, j - 1), (i - 1, j), (i, j - 1)], key=total.__getitem__))
    return np.array(path[::-1]) - 1


def aligned(batch: Batch, normaliser: Normaliser, spans: list[slice]) -> tuple[Tensor, Tensor]:
    """Each row's match in each partner, and how far the partners get on while the row lasts."""
    doing = [batch.action / normaliser.action_spread, 0.3 * normaliser.change(batch)]
    keys = torch.cat([*doing, 0.2 * batch.obs], 1)
    outline = torch.stack([batch.obs[span][[0, -1]].flatten() for span in spans])
    apart = torch.cdist(outline, outline).fill_diagonal_(torch.inf)
    partners = apart.topk(max(min(PARTNERS, len(spans) - 1), 1), largest=False).indices.tolist()
    matches, pace = np.zeros((len(keys), len(partners[0])), int), np.zeros(len(keys))
    for span, others in zip(spans, partners, strict=True):
        for k, other in enumerate(spans[i] for i in others):
            own, theirs = warping_path(keys[span], keys[other]).T
            matches[span.start + own, k] = other.start + theirs
            np.add.at(pace, span.start + own, 1 / np.bincount(theirs)[theirs] / len(others))
    return torch.from_numpy(matches), torch.from_numpy(pace)


class Demos(RecordedStore):
    """The demonstrations as a method draws them. `at` gives them as they were recorded.

    A directed task's are drawn mixed, and evenly by how far the task has got. A pause, in which
    the other episodes get nowhere, is then seldom drawn.
    """

    def __init__(self, episodes: Episodes, normaliser: Normaliser) -> None:
        super().__init__(episodes, normaliser.batch, normaliser.settings.chunk or 1)
        self.normaliser = normaliser
        self.mixed = bool(normaliser.settings.directed) and mixable(episodes)

    @cached_property
    def blur(self) -> Tensor:
        """A difference gets that of its two columns, which drowns one that is really a speed."""
        features, gain = self.normaliser.features, self.normaliser.gain
        size, pairs = features.size, features.derived
        blur = torch.full_like(gain, BLUR)
        if pairs:
            spread = (PAIRED_WEIGHT / gain[: self.normaliser.columns]).nan_to_num(0, 0)
            blur[size - pairs : size] = (FINE_BLUR * features.noise(spread) * gain[:size])[-pairs:]
        else:
            blur[:size] = FINE_BLUR
        return blur.clamp(max=1) * (gain > 0) * min(BLURRED_ROWS / len(self), 1) ** 0.5

    @cached_property
    def whole(self) -> Batch:
        """All the rows, as they were recorded."""
        return self.to_batch(self.episodes)

    def at(self, rows: Tensor) -> Batch:
        if self.episodes.observations.size > MOST_KEPT:
            return super().at(rows)
        return select(self.whole, (rows % len(self)).to(self.whole.obs.device))

    @cached_property
    def alignment(self) -> Alignment:
        batch, spans = self.whole, zip(*self.episodes.spans(), strict=True)
        matches, pace = aligned(batch, self.normaliser, [slice(*span) for span in spans])
        return Alignment(matches.to(batch.obs.device), pace.clamp(max=1).to(batch.obs))

    def sample(self, count: int) -> Batch:
        if not self.mixed:
            return super().sample(count)
        return self.drawn(torch.multinomial(self.alignment.pace, count, replacement=True))

    def drawn(self, rows: Tensor) -> Batch:
        if not self.mixed:
            return self.at(rows)
        matches = self.alignment.matches
        rows = rows.to(matches.device)
        own, theirs = select(self.whole, rows), pick(matches, rows)
        partners = [pick(column, theirs) for column in self.whole[:3]]
        # A quarter of the rows stay as they were recorded, and a quarter are mixed in full.
        reach = torch.rand_like(own.obs[:, None, :1]).mul(2).sub(0.5).clamp(0, 1)
        weights = WEIGHT * reach * torch.randn_like(partners[0][..., :1])
        obs, action, next_obs = (
            one + (weights * (others - one[:, None])).sum(1)
            for one, others in zip(own[:3], partners, strict=True)
        )
        return own._replace(obs=obs, action=action.clamp(-1, 1), next_obs=next_obs)

    def blurred(self, obs: Tensor) -> Tensor:
        """So that a fit leans on many features, and least on those of low weight."""
        directed = self.normaliser.settings.directed
        return obs.addcmul(self.blur, torch.randn_like(obs)) if directed else obs
