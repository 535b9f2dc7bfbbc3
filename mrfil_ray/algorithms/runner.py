"""RLlib's env runner, taking exact numbers of steps on the journalled environment."""

import random
import warnings
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import torch
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner

from mrfil_ray.envs import EnvSpec
from mrfil_ray.nets.compute import computing, stream
from mrfil_ray.runs.collector import Journal


class SampleRequest(NamedTuple):
    """What to take in one round."""

    steps: int
    most: int
    """More than `steps` lets the episode in progress finish."""
    seed: int
    round: int
    """The run's step count so far."""
    expert_share: float = 0.0
    cut: int | None = None
    restart: bool = False
    give_up: bool = False
    """Cut the episode under way at its next step."""
    keep_episodes: bool = False


class SampleResult(NamedTuple):
    rows: np.ndarray
    episodes: list[Any]
    metrics: Any


class SpacesOnly(gym.Env[np.ndarray, np.ndarray]):
    """What RLlib's own env runner holds while another process has the environment."""

    def __init__(self, env_spec: EnvSpec) -> None:
        self.observation_space, self.action_space = env_spec.flat_spaces()


class JournalRunner(SingleAgentEnvRunner):
    def make_env(self) -> None:
        # RLlib registers every algorithm's environment under one name, which gymnasium warns of.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*Overriding environment")
            super().make_env()

    @property
    def journal(self) -> Journal:
        env: Any = self.env.unwrapped.envs[0]  # type: ignore[union-attr]
        while not isinstance(env, Journal):
            env = env.env
        return env

    def take(self, request: SampleRequest) -> SampleResult:
        journal, seed = self.journal, stream(request.seed, self.worker_index or 0)
        journal.rng, journal.cut = np.random.default_rng(seed), request.cut
        journal.giving_up = request.give_up and not journal.at_episode_end
        journal.expert_share = request.expert_share
        journal.row["round"], journal.row["runner"] = request.round, self.worker_index or 0
        # For environments, and parts of RLlib, that draw from the global generators.
        random.seed(seed)
        np.random.seed(seed)
        restart = request.restart and bool(journal.seeded and not journal.at_episode_end)
        restart, journal.was_lent = restart or journal.was_lent, False
        try:
            with computing(seed, threads=1, bfloat16=False), torch.inference_mode():
                episodes = self.sample(num_timesteps=request.steps, force_reset=restart)
                while len(journal.rows) < request.most and not journal.at_episode_end:
                    episodes += self.sample(num_timesteps=1)
        except RuntimeError as error:
            # RLlib wraps whatever the environment raised in an error with no message.
            raise error if error.args else error.__cause__ or error  # noqa: B904
        return SampleResult(
            journal.drain(), episodes if request.keep_episodes else [], self.get_metrics()
        )
