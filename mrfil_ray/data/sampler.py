"""Drawing batches, and sequences of steps, from several stores by weight."""

from collections.abc import Callable, Iterator, Mapping
from itertools import accumulate, pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from mrfil_ray.data.batch import Batch, concatenate, unflatten
from mrfil_ray.data.stores import Store


class Sequences(NamedTuple):
    """Runs of consecutive rows, as [step, sequence, ...]. A run may pass an episode's end."""

    steps: Batch
    continues: Tensor
    """Whether the sequence's next row is the next step of the same episode."""


class Sampler:
    """Every draw holds each store's share of the rows, in the stores' order.

    `relabel` gives rows their reward as they are drawn.
    """

    def __init__(
        self, weights: Mapping[Store, float], relabel: Callable[[Batch], Batch] = lambda it: it
    ) -> None:
        self.weights, self.relabel = weights, relabel

    def shares(self, size: int) -> Iterator[tuple[Store, int]]:
        total = sum(self.weights.values())
        edges = [
            round(size * edge / total) for edge in accumulate(self.weights.values(), initial=0)
        ]
        for store, (start, end) in zip(self.weights, pairwise(edges), strict=True):
            if end > start:
                yield store, end - start

    def batches(self, count: int, size: int) -> Batch:
        """As [count, size, ...]. Drawing the batches of many updates at once is cheaper."""
        parts = [
            unflatten(self.relabel(store.sample(count * share)), count, share)
            for store, share in self.shares(size)
        ]
        return concatenate(parts, dim=1)

    def sequences(self, count: int, length: int) -> Sequences:
        parts, links = [], []
        for store, share in self.shares(count):
            ahead = store.stride * torch.arange(length, device=store.device)
            rows = ahead[:, None] + store.random_rows(share)
            parts.append(unflatten(self.relabel(store.at(rows.flatten())), length, share))
            links.append(store.follows(rows).to(parts[-1].obs.device))
        continues = torch.cat(links, 1)
        continues[-1] = False
        return Sequences(concatenate(parts, dim=1), continues)
