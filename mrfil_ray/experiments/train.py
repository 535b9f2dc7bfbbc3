"""Driving one run to its end, in this process."""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from mrfil_ray import algorithms
from mrfil_ray.agents.methods import METHODS
from mrfil_ray.algorithms.config import HeadStart
from mrfil_ray.algorithms.connection import connect, loopback_only
from mrfil_ray.experiments.hangs import ending_hangs
from mrfil_ray.runs.folder import RunFolder
from mrfil_ray.runs.run import Run
from mrfil_ray.runs.runner_process import RunnerProcess


def build(folder: RunFolder, head_start: HeadStart | None = None, **changes: Any) -> Any:
    """The RLlib algorithm of the run in `folder`, at its newest checkpoint."""
    algo = folder.config()["algo"]
    config = getattr(algorithms, METHODS[algo].config)()
    config.head_start = head_start
    return config.imitation(algo=algo, out=folder.path, resume=True, **changes).build_algo()


@contextmanager
def stopping_gently(stop: Callable[[], None]) -> Iterator[None]:
    """The first Ctrl-C or termination signal calls `stop`. A second one does not wait."""

    def handle(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        stop()

    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    # A hang-up stays ignored under nohup.
    wanted = [n for n in numbers if n != signal.SIGHUP or signal.getsignal(n) != signal.SIG_IGN]
    before = {number: signal.signal(number, handle) for number in wanted}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def start_ray() -> None:
    handler = signal.getsignal(signal.SIGTERM)
    connect(num_cpus=1)
    if callable(handler):
        signal.signal(signal.SIGTERM, handler)  # Ray has put its own in place of ours.


def train(
    folder: RunFolder,
    runner: RunnerProcess,
    on_progress: Callable[[str, float], None],
    on_result: Callable[[dict[str, Any], Run], None],
) -> dict[str, Any]:
    """Returns the run's summary, whether it finished or was interrupted.

    Its wall time counts from `runner.launched`, so start-up is included.
    """
    settings = folder.plan().settings
    clones_first = settings.control_hz or settings.algo == "bc"
    head_start = HeadStart(runner, start_ray) if clones_first else None
    if not head_start:
        start_ray()
    before = time.monotonic() - runner.launched
    with loopback_only(dashboard=False):  # Until Ray is up, RLlib would look up an address.
        with ending_hangs(save=lambda: None):
            algo = build(folder, head_start)
        algo.state.wall_s += before
        algo.on_progress = on_progress
        with stopping_gently(algo.interrupt), ending_hangs(algo.leave):
            try:
                with suppress(KeyboardInterrupt):
                    while not algo.finished:
                        on_result(algo.train(), algo.run)
                        algo.check_stopping()
            finally:
                algo.stop()
    return dict(algo.run.summary)
