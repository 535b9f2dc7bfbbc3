"""Calls into the user's code: a failure becomes a message, and a hang is noticed."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

from mrfil_ray.errors import RunError, UserError

QUIET_S = {"step": 10.0}
OTHER_QUIET_S = 60.0
"""How long a call may take before it is reported. Homing or parking a rig takes a while."""


class Call(NamedTuple):
    owner: str
    name: str
    began: float


under_way: list[Call] = []


@contextmanager
def watched(owner: str, name: str) -> Iterator[None]:
    """`owner` is whose code runs meanwhile, as in "environment"."""
    start_watchdog()
    under_way.append(call := Call(owner, name, time.monotonic()))
    try:
        yield
    finally:
        under_way.remove(call)


def guarded(owner: str, name: str, call: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    try:
        with watched(owner, name):
            return call(*args, **kwargs)
    except RunError, UserError:
        raise
    except SystemExit as error:
        raise RunError(f"The {owner} called sys.exit({error.code!r}) in its {name}.") from error
    except Exception as error:
        raise RunError(f"The {owner} raised {type(error).__name__}: {error}") from error


@cache
def start_watchdog() -> None:
    threading.Thread(target=report_hangs, name="mrfil-watchdog", daemon=True).start()


def report_hangs() -> None:
    """Each report of one call comes after three times as long as the one before."""
    reported: dict[Call, float] = {}
    while True:
        time.sleep(0.5)
        reported = {call: reported.get(call, 0) for call in list(under_way)}
        for call, last in reported.items():
            waited = time.monotonic() - call.began
            if waited > max(QUIET_S.get(call.name, OTHER_QUIET_S), 3 * last):
                reported[call] = waited
                logging.getLogger(__name__).warning(
                    f"The {call.owner}'s {call.name} has not returned for {waited:.0f} s. "
                    "Ctrl-C stops the wait."
                )
