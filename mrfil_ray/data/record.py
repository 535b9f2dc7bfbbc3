"""Recording a policy's episodes as demonstrations."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mrfil_ray.data.demonstrations import Demonstrations
from mrfil_ray.data.readers import npz
from mrfil_ray.data.readers.episodic import from_episodes, numbered
from mrfil_ray.data.reading import Reading
from mrfil_ray.envs import EnvRecipe, FlatEnv
from mrfil_ray.policies.load import Policy, load_policy
from mrfil_ray.policies.rollout import EVALUATION_SEED, rollout
from mrfil_ray.settings import RunSettings

PILOT = 4
"""Noise-free episodes that relative state noise is measured on."""
Episode = dict[str, Any]


def episodes(env: FlatEnv, policy: Policy, count: int, seed: int) -> Iterator[Episode]:
    """With actions as the environment took them, inside its bounds."""
    for start in np.random.default_rng(seed).choice(EVALUATION_SEED, count, replace=False):
        played = rollout(env, policy, int(start))
        yield {
            "observations": np.array(played.observations),
            "actions": np.clip(played.actions, env.env_spec.low, env.env_spec.high),
            "rewards": np.array(played.rewards) if np.isfinite(played.rewards).all() else None,
            "terminals": played.terminated,
            "success": played.success,
        }


def gather(found: Iterable[Episode]) -> Demonstrations:
    return from_episodes(numbered(found), Reading())


def record_to(
    path: Path,
    recipe: EnvRecipe,
    expert: str,
    count: int,
    settings: RunSettings,
    sample: bool = False,
    progress: Callable[[Iterator[Episode]], Iterable[Episode]] = iter,
) -> Demonstrations:
    """Whole episodes are saved even if a later one fails or is interrupted."""
    recipe = replace(recipe, time_limit=settings.max_episode_steps or recipe.time_limit)
    found: list[Episode] = []
    with recipe.make() as env:
        policy = load_policy(expert, env, sample, settings.seed)
        spread = add_noise(env, policy, count, settings)
        try:
            for episode in progress(episodes(env, policy, count, settings.seed)):
                found.append(episode)
        finally:
            if found:
                demos = replace(gather(found), clean_spread=spread).thinned(settings.keep_one_in)
                npz.write(demos, path)
    return demos


def add_noise(env: FlatEnv, policy: Policy, count: int, settings: RunSettings) -> np.ndarray | None:
    """Puts the state noise, if any, on `env`. Returns the spread that it is relative to, if any."""
    if not settings.state_noise:
        return None
    if settings.state_noise_scale == "absolute":
        env.noise = np.full(env.env_spec.states, settings.state_noise, np.float32)
        return None
    env.noise = None
    spread = spread_of(gather(episodes(env, policy, min(count, PILOT), settings.seed)))
    env.noise = (settings.state_noise * spread).astype(np.float32)
    return spread


def spread_of(demos: Demonstrations) -> np.ndarray:
    """What relative state noise is a share of.

    A demonstrator stumbles under noise, which widens some columns tenfold. A learner whose noise
    followed those would have far more of it than the demonstrator had.
    """
    if demos.clean_spread is not None:
        return demos.clean_spread
    return np.asarray(demos.observations[demos.sample()].std(0, dtype=np.float64))
