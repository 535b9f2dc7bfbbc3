"""The reward-model actor: it fits the ensemble once, and from then on only scores."""

import hashlib
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock

from mrfil_ray import files
from mrfil_ray.agents.mrfil.settings import MRFILSettings
from mrfil_ray.agents.mrfil.smoothing import Smoother
from mrfil_ray.data.batch import split
from mrfil_ray.data.decisions import Decisions
from mrfil_ray.data.episodes import Episodes
from mrfil_ray.nets.arrays import Arrays, load_arrays, to_arrays
from mrfil_ray.nets.compute import computing, stream
from mrfil_ray.nets.normaliser import Normaliser
from mrfil_ray.rewards.ensemble import EnsembleReward
from mrfil_ray.settings.features import FeatureSettings

SHAPES_THE_FIT = (
    "seed",
    "held_out_share",
    "ensemble_size",
    "ensemble_hidden",
    "ensemble_updates",
    "ensemble_lr",
    "ensemble_discord",
    "balanced_variance",
    "progress",
    "sensor_noise",
    "bfloat16",
    *FeatureSettings.model_fields,
)


class RewardModel:
    """This module imports neither RLlib nor an environment, so the actor starts quickly."""

    def __init__(
        self, settings: MRFILSettings, obs_size: int, low: np.ndarray, high: np.ndarray, demos: Path
    ) -> None:
        self.settings, self.demos = settings, demos
        self.recorded = Decisions(settings).of_demos(Episodes.open(demos))
        self.smoother = Smoother(settings.sensor_noise, self.recorded)
        with computing(stream(settings.seed, "ensemble"), 1, False):
            normaliser = Normaliser(obs_size, low, high, settings)
            self.reward = EnsembleReward(settings, normaliser, self.smoother.demos)

    def fit(self) -> Arrays:
        """Returns the frozen model. Trials on one copy of the demonstrations share one fit."""
        settings, reward, demos = self.settings, self.reward, self.demos
        facts = (
            version("mrfil-ray"),
            [getattr(settings, name) for name in SHAPES_THE_FIT],
            reward.normaliser.low.tolist(),
            reward.normaliser.high.tolist(),
        )
        shared = demos / f"ensemble-{hashlib.sha256(repr(facts).encode()).hexdigest()[:16]}.npz"
        with FileLock(demos / f".{shared.stem}.lock"):
            if shared.exists():
                with np.load(shared) as stored:
                    load_arrays(reward, dict(stored))
            else:
                with computing(
                    stream(settings.seed, "reward"), 1, settings.bfloat16, settings.graphs
                ):
                    reward.normaliser.fit(self.recorded)
                    reward.fit()
                state: dict[str, Any] = to_arrays(reward)
                with files.replacing(shared) as file:
                    np.savez(file, **state)
        reward.set_threshold()
        return to_arrays(reward)

    def load(self, state: Arrays) -> None:
        load_arrays(self.reward, state)

    @torch.no_grad()
    def score(self, steps: Episodes) -> tuple[np.ndarray, np.ndarray]:
        """Rewards and variances. A round at a time, so that a resumed run gets the same bits."""
        reward, size = self.reward, self.settings.round_steps
        with computing(0, 1, self.settings.bfloat16):
            batch = reward.normaliser.batch(self.smoother.rounds(steps, size))
            variances = [reward.variance(part) for part in split(batch, size)]
            rewards = [reward(part) for part in split(batch, size)]
        return torch.cat(rewards).numpy(), torch.cat(variances).numpy()
