"""Driving one run to its end, in this process."""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from mrfil_ray import algorithms
from mrfil_ray.agents.methods import METHODS
from mrfil_ray.experiments.hangs import ending_hangs
from mrfil_ray.runs.folder import RunFolder
from mrfil_ray.runs.run import Run


def build(folder: RunFolder, **changes: Any) -> Any:
    """The RLlib algorithm of the run in `folder`, at its newest checkpoint."""
    algo = folder.config()["algo"]
    config = getattr(algorithms, METHODS[algo].config)()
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


def train(
    folder: RunFolder,
    began: float,
    on_progress: Callable[[str, float], None],
    on_result: Callable[[dict[str, Any], Run], None],
) -> dict[str, Any]:
    """Returns the run's summary, whether it finished or was interrupted.

    Its wall time counts from `began`, a reading of `time.monotonic`, so start-up is included.
    """
    before = time.monotonic() - began
    with ending_hangs(save=lambda: None):
        algo = build(folder)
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
