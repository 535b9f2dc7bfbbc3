"""Recording a policy's episodes as demonstrations."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mrfil_ray.data.demonstrations import Demonstrations
from mrfil_ray.data.readers import npz
from mrfil_ray.data.readers.episodic import from_episodes, numbered
from mrfil_ray.data.reading import Reading
from mrfil_ray.envs import EnvRecipe, EnvSpec, FlatEnv
from mrfil_ray.envs.cameras import Shots
from mrfil_ray.policies.load import Policy, load_policy
from mrfil_ray.policies.rollout import EVALUATION_SEED, rollout
from mrfil_ray.settings import RunSettings

PILOT = 4
"""Noise-free episodes that relative state noise is measured on."""
Episode = dict[str, Any]


def episodes(env: FlatEnv, policy: Policy, count: int, seed: int) -> Iterator[Episode]:
    """With actions as the environment took them, inside its bounds."""

    def filmed(shots: list[Shots], observation: np.ndarray, step: int) -> np.ndarray:
        shots.append(env.frames)
        return policy(observation, step)

    for start in np.random.default_rng(seed).choice(EVALUATION_SEED, count, replace=False):
        shots: list[Shots] = []
        played = rollout(env, partial(filmed, shots), int(start))
        yield {
            "observations": by_key(env.env_spec, played.observations, [*shots, env.frames]),
            "actions": np.clip(played.actions, env.env_spec.low, env.env_spec.high),
            "rewards": np.array(played.rewards) if np.isfinite(played.rewards).all() else None,
            "terminals": played.terminated,
            "success": played.success,
        }


def by_key(env: EnvSpec, observations: list[np.ndarray], shots: list[Shots]) -> Any:
    """Vectors alone stay joined."""
    rows = np.array(observations)[:, : env.columns]
    if not env.cameras:
        return rows
    frames = {name: np.array([shot[name] for shot in shots]) for name in env.cameras}
    vectors = np.split(rows, np.cumsum(list(env.layout.values()), dtype=int), 1)
    return dict(zip(env.layout, vectors, strict=False)) | frames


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
    limit = settings.max_episode_steps or recipe.time_limit
    recipe = replace(recipe, time_limit=limit, encoder=None)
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
