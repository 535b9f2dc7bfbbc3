"""Holding recorded whole numbers against an environment's discrete spaces."""

import numpy as np

from mrfil_ray.data.demonstrations import Demonstrations
from mrfil_ray.data.wording import Finding, listed
from mrfil_ray.envs import EnvSpec


def holds_values(demos: Demonstrations, env: EnvSpec) -> bool:
    """Whether discrete observations were recorded as their values, and not yet one-hot."""
    if demos.layout and env.layout:
        return any(demos.layout.get(key) != env.layout[key] for key in env.levels)
    return demos.observations.shape[1] == sum(env.raw_layout.values()) != env.columns


def is_one_hot(actions: np.ndarray, env: EnvSpec) -> bool:
    """Whether a `Discrete` action was logged with a column for each of its values."""
    fits = env.scalar_action and 1 < actions.shape[1] == env.high[0] - env.low[0] + 1
    return bool(fits and np.isin(actions, [0, 1]).all() and (actions.sum(1) == 1).all())


def check_choices(demos: Demonstrations, env: EnvSpec) -> list[Finding]:
    for column in env.discrete if demos.has_actions else ():
        values, low, high = demos.actions[:, column], env.low[column], env.high[column]
        if len(odd := values[values != values.round().clip(low, high)]):
            text = (
                f"Action column {listed([column], demos.action_names)} holds {odd[0]:g}, but the "
                f"environment takes a whole number from {low:g} to {high:g} there. Convert it."
            )
            return [Finding("error", text)]
    return []
