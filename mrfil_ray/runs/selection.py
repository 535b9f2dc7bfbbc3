"""A run's candidate policies: their files, their episodes, and the budget for those."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mrfil_ray import files
from mrfil_ray.policies.rollout import CHOICE_SEED
from mrfil_ray.runs.choice import CLONE, Candidate, choose, nominee
from mrfil_ray.runs.evaluation import Play
from mrfil_ray.runs.folder import RunFolder
from mrfil_ray.runs.history import WINDOW, History
from mrfil_ray.runs.outcomes import EpisodeResult
from mrfil_ray.runs.state import RunState

CLONE_FILE, SNAPSHOTS = "bc.onnx", "snapshots"


def policy_file(folder: RunFolder, name: int | str) -> Path:
    return folder.path / (CLONE_FILE if name == CLONE else f"{SNAPSHOTS}/{name:09d}.onnx")


@dataclass
class Selection:
    """As of one moment, when `last` is the newest policy. Without `player`, it spends nothing."""

    folder: RunFolder
    state: RunState
    history: History
    last: bytes
    player: Play | None = None
    budget: int = 0
    """The steps that it may still spend."""

    def model(self, name: int | str) -> bytes:
        return (
            self.last
            if name == self.state.env_steps
            else policy_file(self.folder, name).read_bytes()
        )

    def candidate(self, name: int | str) -> Candidate:
        if isinstance(name, int):
            training = self.history.evidence(name)
        else:
            training = self.history.opening() if self.history.plan.starts_as_cloned else []
        return Candidate(name, training, self.state.trials.setdefault(str(name), []))

    def rivals(self) -> list[Candidate]:
        """The clone, if there is one, and the last policy, if it is another."""
        names: list[int | str] = [CLONE] if policy_file(self.folder, CLONE).exists() else []
        if not names or self.model(CLONE) != self.last:
            names.append(self.state.env_steps)
        return [self.candidate(name) for name in names]

    def decide(self, proven: int | str | None = None) -> dict[str, Any]:
        """A policy that is `proven` to reach the user's goal comes before the clone."""
        history, rivals = self.history, self.rivals()
        earlier = [
            self.candidate(step)
            for step in self.state.snapshots
            if step < self.state.env_steps and policy_file(self.folder, step).exists()
        ]
        candidates = [*rivals, *nominee(history.measure, earlier, rivals)]
        candidates.sort(key=lambda candidate: candidate.name != proven)
        return choose(lambda: history.measure, candidates, self if self.player else None)

    def affordable(self) -> float:
        plan, lengths = self.history.plan, [r.steps for r in self.history.results[-WINDOW:]]
        spare = self.budget - plan.time_limit
        if not self.player or spare < 0:
            return 0
        return 1 + spare / float(np.mean(lengths or [plan.time_limit]))

    def play(self, candidate: Candidate) -> None:
        assert self.player
        played = self.player(self.model(candidate.name), CHOICE_SEED + len(candidate.trials))
        states = np.array(played.observations[1:])
        result = self.history.judged(EpisodeResult.of(played), states, played.first_intervention)
        self.state.choice_steps += result.steps
        self.budget -= result.steps
        candidate.trials.append(result)

    def keep(self, name: int | str) -> None:
        """The newest policy, as the clone or as a later candidate."""
        files.write(policy_file(self.folder, name), self.last)
        if isinstance(name, int) and name not in self.state.snapshots:
            self.state.snapshots.append(name)
