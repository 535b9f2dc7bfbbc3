"""The training environment, which writes each step to the journal as it is taken."""

from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from mrfil_ray.data.episodes import Outcome, Source
from mrfil_ray.envs import FlatEnv
from mrfil_ray.errors import Interrupted
from mrfil_ray.policies.load import load_policy
from mrfil_ray.runs.journal import End, JournalWriter, noted_type
from mrfil_ray.runs.plan import Plan


class Journal(gym.Wrapper[np.ndarray, np.ndarray, np.ndarray, np.ndarray]):
    def __init__(self, plan: Plan, folder: Path, env: FlatEnv | None = None) -> None:
        self.flat = env or plan.recipe.make()
        super().__init__(self.flat)
        self.writer = JournalWriter(folder, plan)
        self.row = np.zeros((), noted_type(self.writer.kind))
        self.expert = load_policy(plan.expert, self.flat) if plan.label_size else None
        self.rows: list[bytes] = []
        self.rng: np.random.Generator = np.random.default_rng()
        self.seeded = self.stopping = self.at_episode_end = self.was_lent = self.giving_up = False
        self.expert_share = 0.0
        """How often the expert's action is taken in place of the learner's."""
        self.cut: int | None = None
        """A step number after which episodes are cut off."""

    def lend(self) -> FlatEnv:
        """The open environment, for episodes that are not training's. The present one ends."""
        self.seeded, self.was_lent = False, True
        return self.flat

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        seed, self.seeded = None if self.seeded else int(self.rng.integers(2**31)), True
        self.observation, self.giving_up = self.env.reset(seed=seed)[0], False
        return self.observation, {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        """`action` is overwritten with the one applied, so the caller's record is true too."""
        if self.stopping:
            raise Interrupted
        row, number, source = self.row, self.flat.elapsed, Source.LEARNER
        if self.expert:
            label = self.expert(self.observation, number)
            row["label"] = label = label.clip(self.flat.env_spec.low, self.flat.env_spec.high)
            if self.rng.random() < self.expert_share:
                action[:], source = label, Source.DEMONSTRATOR
        row["observation"], row["action"] = self.observation, action
        row["step"], row["source"] = number, source
        self.writer.begin(row, self.flat.frames)
        self.observation, reward, terminated, truncated, _ = self.flat.step(action)
        if (applied := self.flat.intervention) is not None:
            row["action"] = action[:] = applied
            row["source"] = Source.INTERVENTION
        whole = terminated or truncated
        row["end"] = End.WHOLE if whole else End.GIVEN_UP if self.giving_up else End.NONE
        told = whole and self.flat.success is not None
        row["outcome"] = self.flat.success if told else Outcome.UNKNOWN
        truncated = not terminated and (truncated or number == self.cut or self.giving_up)
        row["next_observation"], row["reward"] = self.observation, reward
        row["terminal"], row["timeout"] = terminated, truncated
        self.writer.finish(row, self.flat.frames)
        self.rows.append(row.tobytes())
        self.at_episode_end = terminated or truncated
        return self.observation, reward, terminated, truncated, {}

    def drain(self) -> np.ndarray:
        rows, self.rows = self.rows, []
        return np.frombuffer(b"".join(rows), self.row.dtype)

    def close(self) -> None:
        self.writer.close()
        super().close()
