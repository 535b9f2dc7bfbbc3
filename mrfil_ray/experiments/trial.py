"""One trial of a sweep, as Tune sees it."""

import math
import os
import shutil
import signal
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import ray
from filelock import FileLock
from ray import tune

from mrfil_ray.errors import RunError, UserError
from mrfil_ray.experiments.hangs import STOPS, ending_hangs
from mrfil_ray.experiments.storage import Storage
from mrfil_ray.experiments.train import build, stopping_gently
from mrfil_ray.runs.folder import RunFolder
from mrfil_ray.runs.journal import LOST_TALLY, add_to_tally
from mrfil_ray.runs.opening import locked

SHOWN = (
    *("phase", "env_steps", "score", "eval_return", "falls", "health", "done"),
    *("success_rate", "success_low", "success_high"),
)
IN_FLIGHT = "in_flight"
LOCK_LEASE_S = 180
"""A network file system keeps a dead machine's lock for a while."""


def merit(result: dict[str, Any]) -> float:
    """What early stopping ranks by: the success rate, and within that the score or return."""

    def known(*names: str) -> float:
        return next((result[name] for name in names if not math.isnan(result[name])), 0.0)

    return known("success_rate") + 1e-5 * math.asinh(known("score", "eval_return"))


class Trial(tune.Trainable):
    """Runs any method. A retry goes on from the run's own folder, so Tune keeps no checkpoint."""

    def setup(self, config: dict[str, Any]) -> None:
        self.config = config = config["trial"]
        self.part = f"trials/{config['name']}"
        self.algo: Any = None
        self.storage = Storage(config["out"], Path(tempfile.gettempdir(), config["scratch"]))
        self.folder = RunFolder(self.storage.local / self.part)
        self.stopping = self.told_to_stop = False
        self.exits = ExitStack()
        self.exits.enter_context(stopping_gently(self.interrupt))
        self.exits.enter_context(ending_hangs(self.save_what_is_whole))
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOPS)  # Ray's processes start deaf to them.
        try:
            self.lifeline: Any = ray.get_actor(config["scratch"]).wait.remote()
            self.lifeline.future().add_done_callback(lambda _: self.on_sweep_stop())
        except ValueError:
            self.stopping = self.told_to_stop = True

    def on_sweep_stop(self) -> None:
        """Called on another thread. The signal also ends a call that hangs."""
        self.told_to_stop = True
        if not self.stopping:
            os.kill(os.getpid(), signal.SIGTERM)

    def interrupt(self) -> None:
        self.stopping = True
        if self.algo:
            self.algo.interrupt()

    def save_what_is_whole(self) -> None:
        if self.algo:
            self.algo.leave()
            self.push(0)

    def start(self) -> Any:
        if self.storage.is_remote:
            self.fetch()
        with locked(self.folder, LOCK_LEASE_S):
            pass
        return build(self.folder, **self.config["changes"])

    def fetch(self) -> None:
        storage = self.storage
        storage.local.mkdir(mode=0o700, exist_ok=True)
        shutil.rmtree(self.folder.path, ignore_errors=True)
        storage.pull(self.part)
        if demos := self.folder.demos_folder():
            with FileLock(storage.local / ".lock"):
                part = os.path.relpath(demos, storage.local)
                storage.pull(part, lambda name: not (storage.local / name).exists())
        if (marker := self.folder.transitions / IN_FLIGHT).exists():
            add_to_tally(self.folder.transitions, LOST_TALLY, int(marker.read_text()))

    def push(self, about_to_take: int) -> None:
        """Steps reach a URI once an iteration. Should this one never end, its steps are lost."""
        if self.storage.is_remote:
            self.folder.transitions.mkdir(exist_ok=True)
            (self.folder.transitions / IN_FLIGHT).write_text(str(about_to_take))
            self.storage.push(self.part)

    def step(self) -> dict[str, Any]:
        try:
            with suppress(KeyboardInterrupt):
                if not (self.algo or self.stopping):
                    self.algo = self.start()
                if not self.stopping:
                    return self.iterate(self.algo)
        except (RunError, UserError) as error:  # A retry would spend steps to fail again.
            self.cleanup()
            return {"done": True, "error": str(error)}
        taken = {"env_steps": self.algo.state.env_steps} if self.algo else {}
        self.cleanup()
        if not self.told_to_stop:  # Its machine may be shutting down, so Tune should retry it.
            raise RuntimeError("The trial was stopped by a signal.")
        return {"done": True, "interrupted": True, **taken}

    def iterate(self, algo: Any) -> dict[str, Any]:
        self.push(algo.next_steps())
        result = algo.train()
        shown = {name: result[name] for name in SHOWN} | {"node": ray.util.get_node_ip_address()}
        shown["finished"] = result["done"]  # Tune also sets `done` when it stops a trial early.
        if "evaluation" in result:
            shown["merit"] = merit(result)
        if result["done"]:
            self.cleanup()
        return shown

    def cleanup(self) -> None:
        self.stopping = True
        with self.exits:
            if self.algo:
                try:
                    self.algo.stop()
                finally:
                    self.algo = None
                self.push(0)
                if self.storage.is_remote:
                    shutil.rmtree(self.folder.path, ignore_errors=True)
