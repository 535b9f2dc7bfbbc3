"""Deterministic episodes of exported policies, whose steps are counted apart."""

import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

from filelock import FileLock

from mrfil_ray import files
from mrfil_ray.envs import FlatEnv
from mrfil_ray.policies.load import OnnxPolicy
from mrfil_ray.policies.rollout import Rollout, rollout
from mrfil_ray.runs.folder import DEMOS, RunFolder
from mrfil_ray.runs.outcomes import EpisodeResult
from mrfil_ray.runs.plan import Plan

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


def once_per_sweep(
    folder: RunFolder, plan: Plan, clone: bytes, measure: Callable[[], list[EpisodeResult]]
) -> list[EpisodeResult]:
    """Trials with the same clone and environment share its episodes."""
    demos = folder.demos_folder()
    if not demos or demos.name == DEMOS:  # The run has a copy of its own.
        return measure()
    facts = repr((plan.recipe, plan.settings.eval_episodes)).encode()
    path = demos / f"clone-{hashlib.sha256(clone + facts).hexdigest()[:16]}.json"
    with FileLock(demos / f".{path.stem}.lock"):
        if not path.exists():
            files.write(path, json.dumps(measure()))
        return [EpisodeResult(*result) for result in json.loads(path.read_bytes())]
