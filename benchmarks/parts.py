"""Where a default run's time goes, and its memory at ten times the usual steps."""

import tempfile
import time
from collections.abc import Callable

import pandas as pd
from measure import MRFIL, measure

from mrfil_ray.algorithms import MRFILConfig
from mrfil_ray.runs.journal import EVALUATION_TALLY, tally


def seconds(work: Callable[[], object]) -> str:
    began = time.monotonic()
    work()
    return f"{time.monotonic() - began:.3f} s"


print(f"--help: {measure([*MRFIL, '--help']).wall_s:.2f} s")
with tempfile.TemporaryDirectory() as folder:
    train = [*MRFIL, "train", "--task", "hopper", "--eval-episodes", 0]
    start = measure([*train, "--steps", 0, "--out", f"{folder}/start"])
    print(f"All before the first step: {start.wall_s:.1f} s, {start.cpu_s:.1f} CPU s")
    ends = pd.read_csv(f"{folder}/start/progress.csv").set_index("phase")["wall_s"]
    print(ends.diff().fillna(ends).round(1).to_dict())

    config = MRFILConfig().imitation(out=f"{folder}/start", resume=True, eval_episodes=10)
    algo = config.imitation(steps=250_000).build_algo()
    print(
        "Evaluation:",
        seconds(algo.evaluate),
        "for",
        tally(algo.folder.transitions, EVALUATION_TALLY),
        "steps",
    )
    print("Checkpoint:", seconds(algo.checkpoint), " Export:", seconds(algo.policy))
    algo.stop()

    # Memory follows the steps and not the updates, so few are made.
    few = ["updates_per_step=0.01", "model_updates_per_step=0.01", "round_steps=250"]
    long = [*train, "--steps", 250_000, *(word for pair in few for word in ("--set", pair))]
    after = measure([*long, "--out", f"{folder}/long"])
    print(f"Memory: {start.peak_gb:.2f} GB at first, {after.peak_gb:.2f} GB at 250,000 steps")
