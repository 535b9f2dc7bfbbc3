"""Deterministic episodes of exported policies, whose steps are counted apart."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

from mrfil_ray.envs import FlatEnv
from mrfil_ray.policies.load import OnnxPolicy
from mrfil_ray.policies.rollout import Rollout, rollout

Play = Callable[[bytes, int], Rollout]
"""One episode of an ONNX policy, from a seed's start."""


@contextmanager
def playing(
    environment: Callable[[ExitStack], FlatEnv], tally: Path, after_step: Callable[[], None]
) -> Iterator[Play]:
    """`environment` is called when the first episode is played, if any is."""
    tally.parent.mkdir(exist_ok=True)
    with ExitStack() as exits, tally.open("ab", buffering=0) as file:
        env, loaded = cache(lambda: environment(exits)), cache(OnnxPolicy)

        def count() -> None:
            file.write(b".")
            after_step()

        yield lambda policy, seed: rollout(env(), loaded(policy).on(env()), seed, count)
