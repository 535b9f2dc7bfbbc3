"""What the benchmark runs: each study's rows, as settings of `mrfil train`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

RESULTS = Path(__file__).parent / "results"
LOCOMOTION = ("hopper", "walker2d", "halfcheetah", "ant")


@dataclass(frozen=True)
class Row:
    algo: str
    task: str
    steps: int
    changes: dict[str, Any] = field(default_factory=dict)
    seeds: int = 3

    def name(self, seed: int) -> str:
        """The same in every study, so that a run which two of them need is made once."""
        changes = (f"{key}={value}" for key, value in self.changes.items())
        return "-".join([self.algo, self.task, *changes, str(seed)])

    def given(self, seed: int) -> dict[str, Any]:
        names = {"algo": self.algo, "task": self.task, "steps": self.steps, "seed": seed}
        experts = {"expert": f"experts/{self.task}.onnx"} if self.algo == "dagger" else {}
        return names | {"eval_episodes": 10, "eval_every": 2500} | experts | self.changes


BUDGETS = {
    "bc": 0,
    "mrfil": 25_000,
    "mrfil-paper": 25_000,
    "sam-bc": 25_000,
    "sam": 100_000,
    "gail": 300_000,
}
STUDIES = {
    "comparison": [
        Row(algo, task, steps, seeds=5 if algo == "mrfil" else 3)
        for task in LOCOMOTION
        for algo, steps in BUDGETS.items()
    ],
    "recordings": [
        Row("mrfil", "hopper", 25_000, {"demo_episodes": 1}, seeds=1),
        Row("mrfil", "halfcheetah", 25_000, {"keep_one_in": 10}, seeds=1),
        Row("mrfil", "walker2d", 25_000, {"state_noise": 0.2}, seeds=1),
        Row("mrfil", "reacher", 25_000, seeds=1),
    ],
    "others": [
        Row("dagger", "hopper", 50_000),
        Row("dagger", "walker2d", 50_000),
        Row("fail", "reacher", 400_000),
        Row("mobile", "reacher", 25_000),
        Row("mobile", "hopper", 100_000),
    ],
}
