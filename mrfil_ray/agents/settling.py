"""Values for the methods' settings whose defaults follow the demonstrations."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np

from mrfil_ray.agents.bc.settings import MIXED_DEFAULTS
from mrfil_ray.agents.fail.settings import FAILSettings
from mrfil_ray.agents.methods import METHODS
from mrfil_ray.agents.mrfil.settings import (
    DIRECTED_DEFAULTS,
    GAMMA_RANGE,
    GIVE_UP_STEPS,
    TASK_REWARD_DEFAULTS,
    UNDIRECTED_DEFAULTS,
    MRFILSettings,
)
from mrfil_ray.data import Demonstrations
from mrfil_ray.data.behaviour import pace
from mrfil_ray.errors import UserError
from mrfil_ray.rewards.settings import ENSEMBLE_REWARDS, DiscriminatorSettings
from mrfil_ray.settings import RunSettings

MOST_SMOOTHED, WINDOWS_PER_COLUMN = 250, 40


def settle_method(
    settings: RunSettings, demos: Demonstrations | None, given: Collection[str]
) -> RunSettings:
    """`given` names what the user has set."""
    if demos is None:
        return settings
    defaults = dict[str, Any]()
    if METHODS[settings.algo].adapts:
        defaults["gamma"] = discount_for(demos)
    if ":" in getattr(settings, "reward", ""):  # A replay would skip its Python.
        defaults["graphs"] = False
    if isinstance(settings, DiscriminatorSettings):
        defaults["absorbing"] = settings.termination == "success"
        defaults["observations_only"] = not demos.has_actions
    settings = settings.model_copy(update={k: v for k, v in defaults.items() if k not in given})
    if not demos.has_actions:
        refuse_without_actions(settings)
    if isinstance(settings, FAILSettings):
        return settings.model_copy(update={"horizon": fail_horizon(settings, demos)})
    if isinstance(settings, MRFILSettings):
        check_reward(settings.reward)
        if settings.task_reward and not settings.model_horizon:
            raise UserError("task_reward needs imagined rollouts, which model_horizon=0 turns off.")
        check_sensor_noise(settings, demos)
    return settings


def settle_for_features(
    settings: RunSettings, demos: Demonstrations | None, given: Collection[str]
) -> RunSettings:
    """The defaults that follow from what kind of task it is, and from the length of a chunk."""
    if demos is None:
        return settings
    from mrfil_ray.nets.mixing import mixable  # It loads torch.

    method, chunk, defaults = METHODS[settings.algo], settings.chunk or 1, dict[str, Any]()
    if settings.directed and mixable(demos.episodes) and method.learns_from != "labels":
        defaults |= MIXED_DEFAULTS
    if isinstance(settings, MRFILSettings) and method.adapts:
        defaults |= mrfil_defaults(settings)
        if settings.sensor_noise is None and not settings.memory and smoothable(demos):
            settings = settings.model_copy(update={"sensor_noise": demos.sensor_noise})
        if chunk > 1:
            defaults["model_horizon"] = min(math.ceil(24 / chunk), settings.model_horizon)
    if chunk > 1:
        # Noise is measured by a chunk's whole reach, which is far more than a step's.
        defaults["initial_log_std"] = -3.5
        defaults["gamma"] = round(getattr(settings, "gamma", 1) ** chunk, 3)
    known = defaults.keys() & type(settings).model_fields.keys()
    return settings.model_copy(update={name: defaults[name] for name in known - set(given)})


def mrfil_defaults(settings: MRFILSettings) -> dict[str, Any]:
    # Tracking would drown another reward that was asked for.
    tracks = settings.reward in ENSEMBLE_REWARDS and settings.model_horizon
    defaults: dict[str, Any] = {} if settings.directed else {"give_up_steps": GIVE_UP_STEPS}
    if tracks:
        defaults["tracking"] = 2.5 if settings.directed else 1.0
    if settings.task_reward:
        return defaults | TASK_REWARD_DEFAULTS
    if settings.directed:
        return defaults | (DIRECTED_DEFAULTS if tracks else {})
    return defaults | (UNDIRECTED_DEFAULTS if settings.model_horizon else {})


def discount_for(demos: Demonstrations) -> float:
    """A horizon that spans about 20 spreads of travel, whether the steps are short or long."""
    return round(float(np.clip(1 - 0.045 * pace(demos), *GAMMA_RANGE)), 3)


def check_reward(name: str) -> None:
    if ":" in name:
        from mrfil_ray.rewards.reward import reward_class  # It loads torch.

        reward_class(name)


def smoothable(demos: Demonstrations) -> bool:
    """The smoother fits the covariance of seven observations in a row."""
    columns = demos.observations.shape[1]
    windows = 0 if demos.episodes.thinned else int(np.maximum(demos.lengths - 5, 0).sum())
    return columns <= MOST_SMOOTHED and windows >= WINDOWS_PER_COLUMN * columns


def check_sensor_noise(settings: MRFILSettings, demos: Demonstrations) -> None:
    columns, own = demos.observations.shape[1], settings.sensor_noise
    if own and len(own) != columns:
        raise UserError(f"sensor_noise has {len(own)} values. Give one per column: {columns}.")
    if own and not smoothable(demos):
        raise UserError(
            f"sensor_noise needs at most {MOST_SMOOTHED} columns, and for these {columns} about "
            f"{WINDOWS_PER_COLUMN * columns:,} unthinned transitions. Record more, or leave it out."
        )


def refuse_without_actions(settings: RunSettings) -> None:
    supervised = getattr(settings, "bc_start", False) or getattr(settings, "tau", 0)
    judges_actions = not getattr(settings, "observations_only", True)
    if METHODS[settings.algo].learns_from != "observations" or supervised or judges_actions:
        able = [name for name, method in METHODS.items() if method.learns_from == "observations"]
        raise UserError(
            f"{settings.demos} has no actions, and {settings.algo} as set needs them. These "
            f"methods learn from observations alone: {', '.join(able)}."
        )


def fail_horizon(settings: FAILSettings, demos: Demonstrations) -> int:
    if demos.episodes.thinned:
        raise UserError("fail matches states by their time step, so it needs unthinned episodes.")
    horizon = settings.horizon or int(np.max(demos.lengths))
    if settings.steps < (needed := settings.min_rollouts * horizon * (horizon + 1) // 2):
        raise UserError(
            f"fail needs {needed:,} steps for a horizon of {horizon} ({settings.min_rollouts} "
            f"roll-ins per time step), and has {settings.steps:,}. Raise --steps, or shorten the "
            "horizon with --set horizon=N."
        )
    return horizon
