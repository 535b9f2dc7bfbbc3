"""Stopping on a signal even though the environment does not return."""

import logging
import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from mrfil_ray.envs.calls import Call, under_way

STOPS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
PATIENCE_S, CLOSING_PATIENCE_S = 5.0, 20.0
"""How long a call may go on once a stop is asked for. Closing may park a rig."""
STOPPED = 130


@contextmanager
def ending_hangs(save: Callable[[], None]) -> Iterator[None]:
    """After a signal to stop, a call that hangs is interrupted. If that fails, the process ends.

    Python runs no signal handler while a driver blocks in C, so a thread listens instead.
    """
    listening, told = socket.socketpair()
    told.setblocking(False)
    done = threading.Event()

    def watch() -> None:
        while (numbers := listening.recv(16)) and not STOPS & set(numbers):
            pass
        asked, interrupted = time.monotonic(), set[Call]()
        while not done.wait(0.2):
            for call in under_way[-1:]:
                patience = CLOSING_PATIENCE_S if call.name == "close" else PATIENCE_S
                late = time.monotonic() - max(asked, call.began) - patience
                if late > 0 and call not in interrupted:
                    interrupted.add(call)
                    logging.getLogger(__name__).warning(
                        f"The {call.owner}'s {call.name} does not return. Stopping without it."
                    )
                    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
                elif late > PATIENCE_S:
                    try:
                        save()
                    finally:
                        os._exit(STOPPED)

    before = signal.set_wakeup_fd(told.fileno(), warn_on_full_buffer=False)
    (thread := threading.Thread(target=watch, name="mrfil-hangs", daemon=True)).start()
    try:
        yield
    finally:
        signal.set_wakeup_fd(before)
        done.set()
        told.close()
        thread.join()
        listening.close()
