"""The reward-model actor in the test's own process. A real one takes seconds to import torch."""

from contextlib import contextmanager
from types import SimpleNamespace

import pytest
import ray

from mrfil_ray.algorithms import mrfil


class Handle:
    def __init__(self, model):
        self.model = model

    def __getattr__(self, name):
        method = getattr(self.model, name)
        return SimpleNamespace(remote=lambda *arguments: ray.put(method(*arguments)))


class LocalRay:
    """Ray, as `algorithms/mrfil.py` sees it."""

    def __getattr__(self, name):
        return getattr(ray, name)

    def remote(self, **resources):
        placed = SimpleNamespace(remote=lambda *arguments: Handle(mrfil.RewardModel(*arguments)))
        return lambda kind: SimpleNamespace(options=lambda **options: placed)

    def kill(self, handle):
        handle.model = None


@contextmanager
def reward_actors(local):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(mrfil, "ray", LocalRay() if local else ray)
        yield
