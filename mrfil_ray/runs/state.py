"""A run's counters and results: what a checkpoint holds beside the networks."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from mrfil_ray.runs.outcomes import EpisodeResult, Figures


@dataclass
class RunState:
    iteration: int = 0
    phases: list[str] = field(default_factory=list)
    """The phases before the first step that are done."""
    env_steps: int = 0
    """Steps learned from. The journal may hold more."""
    wall_s: float = 0.0
    curve: dict[int, Figures] = field(default_factory=dict)
    """The evaluations, by the step at which the policy was taken."""
    clone: Figures = field(default_factory=Figures)
    earlier: dict[str, Figures] = field(default_factory=dict)
    """Of a chosen policy that has no place on the curve."""
    snapshots: list[int] = field(default_factory=list)
    """The steps at which a policy was kept, as a candidate for the choice."""
    trials: dict[str, list[EpisodeResult]] = field(default_factory=dict)
    """By candidate, the episodes that were run to choose. No reported figure comes from them."""
    choice_steps: int = 0
    earlier_choice_steps: int = 0
    """Those up to the run's last finish. One that is taken further has its budget anew."""
    choice: dict[str, Any] = field(default_factory=dict)
    goal: dict[str, Any] | None = None
    """The proof of a success rate, as long as no step has been taken since."""
    tested_episodes: int = 0
    next_test: int = 0
    """The training episodes at the last test for `until_success`, and the step to wait for."""
    notes: dict[str, Any] = field(default_factory=dict)
    """What the method adds to summary.json."""

    def to_array(self) -> np.ndarray:
        curve = [[step, *figures] for step, figures in self.curve.items()]
        return np.array(json.dumps(asdict(self) | {"curve": curve}))

    @staticmethod
    def of(array: np.ndarray) -> RunState:
        stored = json.loads(array.item())
        if "bc_return" in stored:  # Format 3, whose policy.onnx was always the last policy.
            del stored["episodes"], stored["falls"]
            stored |= {"clone": [stored.pop("bc_return")], "earlier": {}, "trials": {}}
            stored["choice"] = {"chosen": stored["env_steps"]}
        stored["curve"] = {step: Figures(*figures) for step, *figures in stored["curve"]}
        stored["clone"] = Figures(*stored["clone"])
        stored["earlier"] = {name: Figures(*of) for name, of in stored["earlier"].items()}
        stored["trials"] = {
            name: [EpisodeResult(*result) for result in results]
            for name, results in stored["trials"].items()
        }
        return RunState(**stored)

    @property
    def evaluated_at(self) -> int:
        return max(self.curve, default=-1)

    def go_back_to(self, step: int) -> None:
        """Forget the policies of later steps, which will be taken anew."""
        self.env_steps, self.goal = step, None
        self.curve = {at: figures for at, figures in self.curve.items() if at < step}
        self.snapshots = [at for at in self.snapshots if at < step]
        self.trials = {k: v for k, v in self.trials.items() if not k.isdigit() or int(k) < step}
