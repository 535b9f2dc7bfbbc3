"""Wall time, CPU time and memory of a command with all its child processes."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import psutil

MRFIL = [sys.executable, "-m", "mrfil_ray"]


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_gb: float
    """Proportional set size, so that shared pages count once."""


def measure(
    command: list[object],
    cores: set[int] | None = None,
    look: Callable[[list[psutil.Process]], None] | None = None,
) -> Cost:
    began, cpu, peak = time.monotonic(), {}, 0
    process = psutil.Popen(
        list(map(str, command)),
        stdout=subprocess.DEVNULL,
        env=os.environ | {"ORT_DISABLE_TELEMETRY": "1"},
        preexec_fn=(lambda: os.sched_setaffinity(0, cores)) if cores else None,
    )
    while True:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            cpu |= {member.pid: sum(member.cpu_times()[:2]) for member in family}
            peak = max(peak, sum(member.memory_full_info().pss for member in family))
            if look:
                look(family)
        with suppress(psutil.TimeoutExpired):
            if status := process.wait(0.5):
                sys.exit(f"{command} ended with status {status}")
            return Cost(time.monotonic() - began, sum(cpu.values()), peak / 1e9)
