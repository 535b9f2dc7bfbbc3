"""The reward-model actor: it fits the ensemble once, and from then on only scores."""

import hashlib
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock

from mrfil_ray import files
from mrfil_ray.agents.agent import Arrays, arrays, load_arrays
from mrfil_ray.agents.ensemble import EnsembleReward
from mrfil_ray.agents.methods import MRFILSettings
from mrfil_ray.agents.replay import Steps
from mrfil_ray.agents.smoothing import Smoother
from mrfil_ray.agents.units import Units
from mrfil_ray.nets.compute import computing, stream

SHAPES_THE_FIT = (
    "seed",
    "held_out_share",
    "ensemble_size",
    "ensemble_hidden",
    "ensemble_updates",
    "ensemble_discord",
    "balanced_variance",
    "sensor_noise",
    "bfloat16",
)


class RewardModel:
    """This module imports neither RLlib nor an environment, so the actor starts quickly."""

    def __init__(
        self, settings: MRFILSettings, states: int, low: np.ndarray, high: np.ndarray, demos: Path
    ) -> None:
        self.settings, self.demos = settings, demos
        self.recorded = Steps(*files.mapped(demos, Steps._fields))
        self.smoother = Smoother(settings.sensor_noise, self.recorded)
        with computing(stream(settings.seed, "ensemble"), 1, False):
            self.reward = EnsembleReward(settings, Units(states, low, high))

    def fit(self) -> Arrays:
        """Returns the frozen model. Trials on one copy of the demonstrations share one fit."""
        settings, reward, demos = self.settings, self.reward, self.demos
        facts = (
            version("mrfil-ray"),
            [getattr(settings, name) for name in SHAPES_THE_FIT],
            reward.units.low.tolist(),
            reward.units.high.tolist(),
        )
        shared = demos / f"ensemble-{hashlib.sha256(repr(facts).encode()).hexdigest()[:16]}.npz"
        with FileLock(demos / f".{shared.stem}.lock"):
            if shared.exists():
                with np.load(shared) as stored:
                    load_arrays(reward, dict(stored))
            else:
                with computing(stream(settings.seed, "reward"), 1, settings.bfloat16):
                    reward.units.fit(self.recorded)
                    reward.fit(self.smoother.demos)
                state: dict[str, Any] = arrays(reward)
                with files.replacing(shared) as file:
                    np.savez(file, **state)
        reward.set_threshold()
        return arrays(reward)

    def load(self, state: Arrays) -> None:
        load_arrays(self.reward, state)

    @torch.no_grad()
    def score(self, steps: Steps) -> tuple[np.ndarray, np.ndarray]:
        """Rewards and variances. A round at a time, so that a resumed run gets the same bits."""
        units, size = self.reward.units, self.settings.round_steps
        with computing(0, 1, self.settings.bfloat16):
            s, a, *_ = units.batch(self.smoother.rounds(steps, size))
            variance = torch.cat(list(map(self.reward.variance, s.split(size), a.split(size))))
            rewards = torch.cat([self.reward.of_variance(part) for part in variance.split(size)])
        return rewards.numpy(), variance.numpy()
