"""One driver at a time on storage that has no locks, such as a bucket.

Each driver keeps rewriting a file of its own. It writes that before it looks for others, so of two
that start together at least one gives way. No clocks are compared.
"""

import itertools
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from mrfil_ray.errors import UserError
from mrfil_ray.experiments.storage import Storage

FOLDER = ".drivers"
RENEW_S, EXPIRE_S = 2.0, 10.0


@contextmanager
def leased(storage: Storage, on_lost: Callable[[], None]) -> Iterator[None]:
    """`on_lost` is called, on another thread, if a driver that took this one for dead took over."""
    own, ended = f"{FOLDER}/{secrets.token_hex(8)}", threading.Event()

    def renew() -> None:
        for count in itertools.count(1):
            if ended.wait(RENEW_S):
                return
            with suppress(OSError):  # The storage may come back in time.
                if content(storage, own) is None:
                    return on_lost()
                storage.write(own, str(count).encode())

    storage.write(own, b"0")
    (thread := threading.Thread(target=renew, name="mrfil-lease", daemon=True)).start()
    try:
        outwait(storage, [name for name in storage.listing(FOLDER) if name != own])
        yield
    finally:
        ended.set()
        thread.join()
        with suppress(OSError):
            storage.delete(own)


def outwait(storage: Storage, others: list[str]) -> None:
    """Removes the leases of dead drivers. Raises if one is renewed."""
    first = {name: content(storage, name) for name in others}
    deadline = time.monotonic() + EXPIRE_S
    while others and time.monotonic() < deadline:
        time.sleep(RENEW_S / 2)
        if any(content(storage, name) not in (first[name], None) for name in others):
            raise UserError(f"Another sweep is running in {storage.where}. Stop it first.")
    for name in others:
        storage.delete(name)


def content(storage: Storage, name: str) -> bytes | None:
    try:
        return storage.read(name)
    except FileNotFoundError:
        return None
