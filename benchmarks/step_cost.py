"""CPU time of a training step, with Ray's processes counted and start-up apart.

python benchmarks/step_cost.py [REFERENCE.py]

A reference is a script that is called as `REFERENCE.py TASK default --steps N`.
"""

import sys
import tempfile

from measure import MRFIL, measure

STEPS = 4500


def product(task: str, steps: int, folder: str) -> list[object]:
    out = f"{folder}/{task}-{steps}"
    return [*MRFIL, "train", "--task", task, "--steps", steps, "--eval-episodes", 0, "--out", out]


def reference(task: str, steps: int, folder: str) -> list[object]:
    return [sys.executable, sys.argv[1], task, "default", "--steps", steps]


with tempfile.TemporaryDirectory() as folder:
    for task in ("hopper", "ant"):
        costs = []
        for command in (product, reference)[: len(sys.argv)]:
            start, whole = (measure(command(task, steps, folder)) for steps in (0, STEPS))
            costs.append((whole.cpu_s - start.cpu_s) / STEPS)
            print(
                f"{task} {command.__name__}: {1000 * costs[-1]:.2f} ms a step; start-up and "
                f"pre-training {start.cpu_s:.0f} CPU s, {start.wall_s:.0f} s; "
                f"{whole.peak_gb:.2f} GB"
            )
        if len(costs) == 2:
            print(f"{task} ratio: {costs[0] / costs[1]:.2f}")
