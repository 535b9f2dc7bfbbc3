"""Ending a sweep so that every trial saves and closes its environment, and no process is left."""

import asyncio
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psutil
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

TERMINATING = {signal.SIGTERM, signal.SIGHUP}


class Lifeline:
    """An actor beside the driver. Trials, on whatever machine, go on only while it lives."""

    async def wait(self) -> None:
        await asyncio.Event().wait()


def start_lifeline(name: str) -> Any:
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    actor: Any = ray.remote(num_cpus=0)(Lifeline)
    return actor.options(name=name, scheduling_strategy=here, max_concurrency=2**20).remote()


@contextmanager
def shielded() -> Iterator[list[psutil.Process]]:
    """Processes that are started inside are deaf to termination. They are listed afterwards.

    A closing terminal, `timeout` and a service manager signal Ray's processes along with the
    driver, and Ray would then end its trials in mid-step.
    """
    before, started = psutil.Process().children(), list[psutil.Process]()
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, TERMINATING)
    try:
        yield started
    finally:
        started += [child for child in psutil.Process().children() if child not in before]
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def shut_down(started: list[psutil.Process]) -> None:
    """Leave Ray, and end what `shielded` listed with all its descendants."""
    everyone = list(started)
    for process in started:
        with suppress(psutil.NoSuchProcess):
            everyone += process.children(recursive=True)
            # Leaving needs these two. Ray would wait a second for each of the others.
            if process.name() not in ("raylet", "gcs_server"):
                process.kill()
    try:
        ray.shutdown()
    finally:
        for process in everyone:
            with suppress(psutil.NoSuchProcess):
                process.kill()
