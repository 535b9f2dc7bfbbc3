"""One trial of a sweep, as Tune sees it."""

import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

import ray
from filelock import FileLock
from ray import tune

from mrfil_ray.errors import RunError, UserError
from mrfil_ray.experiments.storage import Storage
from mrfil_ray.experiments.train import build
from mrfil_ray.runs.folder import RunFolder
from mrfil_ray.runs.journal import LOST_TALLY
from mrfil_ray.runs.opening import locked

SHOWN = ("phase", "env_steps", "score", "eval_return", "falls", "done")
IN_FLIGHT = "in_flight"
LOCK_LEASE_S = 180
"""A network file system keeps a dead machine's lock for a while."""


class Trial(tune.Trainable):
    """Runs any method. A retry goes on from the run's own folder, so Tune keeps no checkpoint."""

    def setup(self, config: dict[str, Any]) -> None:
        self.config = config = config["trial"]
        self.part, self.algo = f"trials/{config['name']}", None
        self.storage = Storage(config["out"], Path(tempfile.gettempdir(), config["scratch"]))
        self.folder = RunFolder(self.storage.local / self.part)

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
            with (self.folder.transitions / LOST_TALLY).open("ab") as tally:
                tally.write(b"." * int(marker.read_text()))

    def push(self, about_to_take: int) -> None:
        """Steps reach a URI once an iteration. Should this one never end, its steps are lost."""
        if self.storage.is_remote:
            self.folder.transitions.mkdir(exist_ok=True)
            (self.folder.transitions / IN_FLIGHT).write_text(str(about_to_take))
            self.storage.push(self.part)

    def step(self) -> dict[str, Any]:
        try:
            algo = self.algo = self.algo or self.start()
            self.push(algo.next_steps())
            result = algo.train()
        except (RunError, UserError) as error:  # A retry would spend steps to fail again.
            return {"done": True, "error": str(error)}
        shown = {name: result[name] for name in SHOWN} | {"node": ray.util.get_node_ip_address()}
        shown["finished"] = result["done"]  # Tune also sets `done` when it stops a trial early.
        if "evaluation" in result:
            score = result["evaluation"]["score"]
            shown["merit"] = result["eval_return"] if score is None else score
        if result["done"]:
            self.cleanup()
        return shown

    def cleanup(self) -> None:
        if self.algo:
            algo, self.algo = self.algo, None
            algo.stop()
            self.push(0)
            if self.storage.is_remote:
                shutil.rmtree(self.folder.path, ignore_errors=True)
