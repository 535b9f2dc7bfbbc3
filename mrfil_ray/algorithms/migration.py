"""The learner's arrays in a checkpoint of format 3, under today's names."""

import re

import numpy as np

from mrfil_ray.data.stores import NO_EPISODE
from mrfil_ray.nets.arrays import Arrays
from mrfil_ray.nets.settings import OptimiserSettings
from mrfil_ray.settings import RunSettings

RENAMED = {
    r"\bunits\.": "normaliser.",
    r"descent\.": "optimiser.",
    r"^policy\.": "exported_actor.",
    r"^target\.": "target_critic.",
    r"^cloned\.": "clone.",
    r"^timed\.": "actor.",
    r"^m0\.": "model.",
    r"^reward\.": "ensemble.",
    r"^(adversary|discriminator)\.": "reward.",
    r"^(frequencies|shifts|expert_mean)$": r"reward.\1",
}


def upgraded(settings: RunSettings, stored: Arrays) -> tuple[RunSettings, Arrays]:
    """The settings to build the agent with, and the arrays to load into it."""
    if isinstance(settings, OptimiserSettings):
        # Format 3 had no limit on matrices, and a run that began then keeps those that it has.
        sizes = [len(array) for name, array in stored.items() if ".basis_" in name]
        widest = max([settings.max_matrix_size, *sizes])
        settings = settings.model_copy(update={"max_matrix_size": widest})
    return settings, renamed(stored) if "units.mean" in stored else stored


def renamed(stored: Arrays) -> Arrays:
    arrays = {}
    for name, array in stored.items():
        for old, new in RENAMED.items():
            name = re.sub(old, new, name)
        arrays[name] = array
    if (rows := arrays.pop("imagined.rows", None)) is not None:
        sizes = len(arrays["normaliser.mean"]), len(arrays["normaliser.low"])
        obs, action, value, next_obs, terminal = np.split(
            rows, np.cumsum([*sizes, 1, sizes[0]]), axis=1
        )
        arrays |= {
            "imagined.obs": obs,
            "imagined.action": action,
            "imagined.bonus" if "frequencies" in stored else "imagined.reward": value[:, 0],
            "imagined.next_obs": next_obs,
            "imagined.terminal": terminal[:, 0],
            "imagined.episode": np.full(len(rows), NO_EPISODE),
            "imagined.time": np.full(len(rows), NO_EPISODE),
        }
    return arrays
