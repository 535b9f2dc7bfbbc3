"""What the benchmark runs: each study's rows, as settings of `mrfil train`."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mrfil_ray.tasks import tasks

ROOT = Path(__file__).parents[1]
RESULTS, DEMOS = ROOT / "benchmarks/results", "benchmarks/demos"
CHOICES, ARMS = RESULTS / "choice.csv", RESULTS / "arms.csv"
LOCOMOTION = ("hopper", "walker2d", "halfcheetah", "ant")


@dataclass(frozen=True)
class Row:
    algo: str
    task: str
    steps: int
    changes: dict[str, Any] = field(default_factory=dict)
    seeds: int = 3
    recording: str | None = None
    """A file of benchmarks/demos/, in place of the task's own demonstrations."""

    @property
    def each_seed(self) -> range:
        """MRFIL's first five on `hopper` were looked at in tuning."""
        first = 5 if (self.algo, self.task) == ("mrfil", "hopper") else 0
        return range(first, first + self.seeds)

    @property
    def words(self) -> list[str]:
        """What sets it apart from the method's defaults on the task."""
        if self.recording:
            return [self.recording]
        return [f"{key}={value}" for key, value in self.changes.items()]

    def name(self, seed: int) -> str:
        """The same in every study, so that a run which two of them need is made once."""
        return "-".join([self.algo, self.task, *self.words, str(seed)])

    def given(self, seed: int) -> dict[str, Any]:
        names = {"algo": self.algo, "task": self.task, "steps": self.steps, "seed": seed}
        if self.algo == "dagger":
            names["expert"] = f"experts/{self.task}.onnx"
        if self.recording:
            names["demos"] = f"{DEMOS}/{self.task}-{self.recording}.npz"
        every = 500 if self.algo == "mrfil" else 2500
        return names | {"eval_episodes": 10, "eval_every": every} | self.changes


BUDGETS = {
    "bc": 0,
    "mrfil": 25_000,
    "mrfil-paper": 25_000,
    "sam-bc": 25_000,
    "sam": 100_000,
    "gail": 300_000,
}
CONTACTS = {
    "env_args": {"include_cfrc_ext_in_observation": True},
    **{name: tasks()["ant"][name] for name in ("expert_return", "random_return")},
}
"""The reference returns are `ant`'s: what is observed changes neither its expert nor the reward."""
AMPLE = {"hopper": 100, "halfcheetah": 40}
"""Episodes in the paper's regime: about 40,000 transitions."""
SHORT, HARDER = 5000, 10_000
REGIME = {"bc": 0, "mrfil": SHORT, "mrfil-paper": 10_000, "sam": 25_000, "gail": 100_000}
SEEDS = dict.fromkeys(BUDGETS, 3) | {"mrfil": 1}
"""Of a row that the comparison does not have already."""
ABLATIONS = {
    "The defaults": {},
    "No tracking": {"tracking": 0},
    "A constant reward, with tracking": {"reward": "constant", "tracking": 1},
    "No supervised term": {"tau": 0},
    "No hold on the opening": {"opening_hold": 0},
    "No giving up": {"give_up_steps": 0},
    "No MBSR pre-training": {"mbsr_updates": 0},
    "No gradients through the model": {"model_horizon": 0},
}
HARD_ARMS = "basketball", "stick-pull"
"""Where training adds most to the clone."""
ARM_ABLATIONS: dict[str, dict[str, Any]] = {
    "tracking": {"tracking": 0},
    "progress": {"progress": False},
    "differences": {"differences": [], "relations": []},
}
COUNTS: dict[int, dict[str, Any]] = {
    1: {"changes": {"demo_episodes": 1}},
    4: {},
    16: {"recording": "sixteen"},
}
STUDIES = {
    "comparison": [
        Row(algo, task, steps, seeds=5 if algo == "mrfil" else 3)
        for task in LOCOMOTION
        for algo, steps in BUDGETS.items()
    ],
    "regime": [
        Row(algo, task, steps, {"state_noise": 0.2}, SEEDS[algo], "ample")
        for task in AMPLE
        for algo, steps in REGIME.items()
    ],
    "counts": [
        Row(algo, task, steps, seeds=SEEDS[algo] if count else 3, **count)
        for task in LOCOMOTION
        for algo, steps in {"bc": 0, "mrfil": SHORT}.items()
        for count in COUNTS.values()
        if algo == "bc" or task in ("hopper", "halfcheetah")
    ],
    "ablation": [
        Row("mrfil", task, SHORT, changes, seeds=SEEDS["mrfil"] if changes else 3)
        for changes in ABLATIONS.values()
        for task in ("walker2d", "halfcheetah")
    ],
    "recordings": [
        Row("mrfil", "ant", HARDER, {"demo_episodes": 1}, seeds=1),
        Row("mrfil", "hopper", HARDER, {"keep_one_in": 20}, seeds=1),
        Row("mrfil", "halfcheetah", HARDER, {"keep_one_in": 10}, seeds=1),
        Row("mrfil", "ant", HARDER, CONTACTS, seeds=1, recording="contacts"),
        Row("mrfil", "walker2d", 25_000, {"state_noise": 0.2}),
        Row("mrfil", "walker2d", HARDER, seeds=1, recording="jitter"),
        Row("mrfil", "halfcheetah", SHORT, seeds=1, recording="jitter"),
        Row("mrfil", "reacher", SHORT, seeds=1),
    ],
    "fast": [Row("mrfil", task, 50_000) for task in ("halfcheetah-fast", "ant-fast")],
    "others": [
        Row("dagger", "hopper", 50_000),
        Row("dagger", "walker2d", 50_000),
        Row("fail", "reacher", 400_000),
        Row("mobile", "reacher", 25_000),
        Row("mobile", "hopper", 100_000),
    ],
}


def awaits_rerun(row: Row) -> bool:
    """Its stored runs had other demonstrations than today's: see docs/results.md."""
    return row.algo != "mrfil" and (row.task, row.recording) == ("hopper", "ample")


def runs(studies: Iterable[str]) -> dict[str, dict[str, Any]]:
    """Settings by name. A run that several studies share gets the longest of their budgets."""
    by_budget = sorted((row for rows in STUDIES.values() for row in rows), key=lambda r: r.steps)
    longest = {row.name(seed): row.given(seed) for row in by_budget for seed in row.each_seed}
    rows = (row for study in studies for row in STUDIES[study])
    return {name: longest[name] for row in rows for name in map(row.name, row.each_seed)}
