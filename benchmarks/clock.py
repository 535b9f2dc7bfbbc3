"""Learning on the clock against taking turns, on the mock arm at 20 Hz.

The run on the clock has the arm in real time, and its timing is read from the arm's own record.
The run that takes turns has an arm that waits for it, which is the most that taking turns can get.
"""

import tempfile
import time
from pathlib import Path

import pandas as pd
import typer
from mock_arm import ARM, STEPS, success_rates
from realtime_arm import PERIOD
from studies import RESULTS
from tabulate_runs import Seeds, store, trained

from mrfil_ray.runs.timing import LATE


def timing(log: Path, launched: float) -> dict[str, float]:
    calls = pd.read_csv(log, names=["call", "began", "ended"])
    calls = calls[calls["call"].eq("step").cummax()]
    began, ended, steps = calls["began"], calls["ended"], calls["call"] == "step"
    late = steps & steps.shift(fill_value=False) & (began.diff() > LATE * PERIOD)
    busy = steps.sum() * PERIOD + (ended - began)[~steps].sum()
    return {
        "on_time": round(1 - late.sum() / steps.sum(), 5),
        "idle": round(1 - busy / (ended.max() - began.min()), 4),
        "first_step_s": round(began.min() - launched, 1),
    }


def main(seed: Seeds = None, steps: int = STEPS) -> None:
    """Results are stored only for the default number of steps."""
    for number in seed or range(3):
        with tempfile.TemporaryDirectory() as scratch:
            log, clocked, turns = (Path(scratch, name) for name in ("log", "clock", "turns"))
            given, launched = ARM | {"seed": number, "steps": steps}, time.time()
            realtime = {"env": "realtime_arm:RealtimeArm-v0", "env_args": {"log": str(log)}}
            trained(clocked, given | realtime | {"control_hz": 1 / PERIOD})
            trained(turns, given)
            rows = [
                {"schedule": "clock", **success_rates(clocked), **timing(log, launched)},
                {"schedule": "turns", **success_rates(turns)},
            ]
        print(pd.DataFrame(rows).assign(seed=number).to_string(index=False))
        if steps == STEPS:
            store(RESULTS / "clock.csv", "arm", number, rows)


if __name__ == "__main__":
    typer.run(main)
