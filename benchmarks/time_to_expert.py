"""Wall time to expert level of MRFIL and of SAM, from the command to its exit, on one core.

python benchmarks/time_to_expert.py TASK...

Each trains for its median steps to expert in benchmarks/results/, without evaluating.
"""

import os
import sys
import tempfile

import numpy as np
from measure import MRFIL, measure
from stored import stored_results
from studies import STUDIES
from tables import runs_of

results, core = stored_results(), {min(os.sched_getaffinity(0))}
rows = {(row.algo, row.task): row for row in STUDIES["comparison"]}
for task in sys.argv[1:]:
    seconds = {}
    for algo in ("mrfil", "sam"):
        runs = runs_of([rows[algo, task]], results)
        needed = runs["steps_to_expert"].fillna(np.inf).median()
        steps = int(min(needed, runs["env_steps"].min()))
        with tempfile.TemporaryDirectory() as out:
            options = ["--algo", algo, "--steps", steps, "--eval-episodes", 0, "--out", out]
            seconds[algo] = measure([*MRFIL, "train", "--task", task, *options], core).wall_s
        short = ", short of expert level" if steps < needed else ""
        print(f"{task} {algo}: {seconds[algo]:.0f} s for {steps:,} steps{short}")
    print(f"{task} ratio: {seconds['mrfil'] / seconds['sam']:.2f}")
