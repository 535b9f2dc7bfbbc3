"""Each learner on one CPU core, on a GPU, and on a GPU with CUDA graphs. It needs no Ray."""

import time
from collections.abc import Callable
from statistics import median
from typing import Annotated, Any

import pandas as pd
import torch
import typer
from bare import Bare
from studies import DEMOS

WAYS = {"cpu": ("cpu", False), "eager": ("cuda", False), "graphs": ("cuda", True)}
HOPPER = {"task": "hopper"}
FULL_EFFORT = {"full_effort_steps": 0}
CASES = {
    "mrfil on hopper": HOPPER | FULL_EFFORT,
    "mrfil on a rig": {"env": "mock_rigs:Reach-v0", "demos": f"{DEMOS}/reach.npz"} | FULL_EFFORT,
    "mrfil-paper": HOPPER | {"algo": "mrfil-paper", "mbsr_updates": 200},
    "sam": HOPPER | {"algo": "sam"},
    "mobile": HOPPER | {"algo": "mobile"},
    "sac": HOPPER | {"algo": "sac", "warmup_steps": 50},
}
ROUNDS, WARM_UP = 8, 2


def seconds(work: Callable[..., object], *arguments: object) -> float:
    began = time.perf_counter()
    work(*arguments)
    torch.cuda.synchronize()
    return time.perf_counter() - began


def timed(given: dict[str, Any], device: str, graphs: bool) -> dict[str, float]:
    """Only learning is timed, without the environment or the reward-model actor's fit."""
    run = Bare(device, **given, graphs=graphs)
    run.fit_reward()
    before = seconds(run.pretrain)
    rounds = [seconds(run.learn, run.take()) for _ in range(WARM_UP + ROUNDS)][WARM_UP:]
    return {
        "pre-training, s": before,
        "a step, ms": 1e3 * median(rounds) / run.settings.round_steps,
    }


def main(case: Annotated[list[str] | None, typer.Option(help="May be repeated.")] = None) -> None:
    print(torch.cuda.get_device_name(), "torch", torch.__version__)
    for name in case or CASES:
        table = pd.DataFrame({way: timed(CASES[name], *how) for way, how in WAYS.items()})
        table["over eager"], table["over cpu"] = (table[w] / table.graphs for w in ("eager", "cpu"))
        print(name, table.round(2), sep="\n", flush=True)


if __name__ == "__main__":
    typer.run(main)
