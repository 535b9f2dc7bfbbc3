"""How an algorithm keeps its folder up to date, and RLlib's checkpoint calls on top of that.

An RLlib checkpoint is a copy of the run's folder: YAML and plain arrays, with no pickle.
"""

import shutil
import time
import uuid
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import numpy as np

from mrfil_ray import files
from mrfil_ray.errors import UserError
from mrfil_ray.policies.load import POLICY_FILE, SAMPLER_FILE
from mrfil_ray.runs import journal
from mrfil_ray.runs.export import export_policy, export_sampler
from mrfil_ray.runs.folder import DEMOS, RunFolder
from mrfil_ray.runs.log import ProgressLog
from mrfil_ray.runs.plan import Plan
from mrfil_ray.runs.state import RunState, write_summary


class PlainCheckpoints:
    folder: RunFolder
    plan: Plan
    learner: Any
    exits: ExitStack
    clock: float
    finished: Any
    rewarded: Any
    sync_weights: Any
    whole = False
    """False while an update is under way, and after one that failed."""

    def policy(self) -> bytes:
        return export_policy(self.learner.policy_module.policy, self.plan.env_spec.states)

    def restored(self) -> None:
        """Called once the learner has its weights back, before old steps are signalled again."""

    def restore_run(self, arrays: dict[str, np.ndarray] | None = None) -> None:
        """Go on from the newest checkpoint. Steps taken after it wait in the backlog."""
        arrays = arrays or self.folder.load_checkpoint()
        rows = journal.read_rows(self.folder.transitions, self.plan)
        self.state = state = RunState.of(arrays.pop("state")) if arrays else RunState()
        if len(rows) < state.env_steps:
            raise UserError(
                f"{self.folder.transitions} holds {len(rows):,} steps, but the checkpoint has "
                f"learned from {state.env_steps:,}. Put the missing files back."
            )
        learned, self.backlog = rows[: state.env_steps], rows[state.env_steps :].copy()
        if arrays:
            self.learner.restore(arrays)
            self.restored()
        if len(learned):
            self.learner.remember(self.rewarded(journal.episodes_of(learned)))
        self.log = ProgressLog(
            self.folder.path, self.plan.settings, state.iteration, state.env_steps
        )
        self.exits.callback(self.log.close)
        self.saved_at, self.saved, self.whole, self.left = (
            time.monotonic(),
            self.place(),
            True,
            False,
        )
        self.summarise("finished" if self.finished else "running")

    def place(self) -> tuple[int, int, int]:
        return len(self.state.phases), self.state.env_steps, len(self.state.curve)

    def summarise(self, status: str, error: str | None = None) -> None:
        self.tick()
        self.summary = write_summary(self.folder, self.plan, self.state, status, error)

    def tick(self) -> None:
        before, self.clock = self.clock, time.monotonic()
        self.state.wall_s += self.clock - before

    def record(self, row: dict[str, Any], checkpoint: bool) -> None:
        """Close an iteration."""
        self.tick()
        state = self.state
        state.iteration += 1
        self.log.add(
            {"iteration": state.iteration, "wall_s": state.wall_s, "episodes": state.episodes} | row
        )
        overdue = time.monotonic() - self.saved_at >= self.plan.settings.checkpoint_seconds
        if checkpoint or overdue or self.finished or not self.folder.checkpoints():
            self.checkpoint()
        self.summarise("finished" if self.finished else "running")

    def checkpoint(self) -> None:
        arrays = self.learner.arrays() | {"state": self.state.to_array()}
        journal.flush_to_disk(self.folder.transitions)
        newest = self.folder.checkpoints()[-1:]
        self.folder.save_checkpoint(int(newest[0].stem) + 1 if newest else 0, arrays)
        files.write(self.folder.path / POLICY_FILE, self.policy())
        if sampler := export_sampler(self.learner.policy_module.policy, self.plan.env_spec.states):
            files.write(self.folder.path / SAMPLER_FILE, sampler)
        self.saved_at, self.saved = time.monotonic(), self.place()

    def fail(self, error: Exception) -> None:
        """Save what is still sound. The disk may be what failed."""
        with suppress(Exception):
            self.leave()
        with suppress(OSError):
            self.summarise("failed", str(error) or type(error).__name__)

    def leave(self) -> None:
        if self.left:
            return
        self.left = True
        if self.whole and (self.place() != self.saved or not self.folder.checkpoints()):
            self.checkpoint()
        if self.summary["status"] == "running":
            self.summarise("stopped")

    # RLlib's and Tune's calls.

    def save_checkpoint(self, checkpoint_dir: str) -> None:
        self.save_to_path(checkpoint_dir)

    def load_checkpoint(self, checkpoint_dir: str) -> None:
        self.restore_from_path(checkpoint_dir)

    def save_to_path(self, path: str | Path | None = None, **ignored: Any) -> str:
        """With no `path`, checkpoint in the run's own folder and return that."""
        if self.whole:
            self.checkpoint()
        target = RunFolder(Path(path or self.folder.path).resolve())
        if target.path != self.folder.path.resolve():
            if target.path.is_relative_to(self.folder.path.resolve()):
                raise UserError("Save outside the run's folder, which has checkpoints of its own.")
            if target.exists:
                if self.check_same_run(target, "overwrite") > 0:
                    raise UserError(f"Will not overwrite {target.path}: it holds later steps.")
                shutil.rmtree(target.path / "checkpoints")
            copy_run(self.folder, target)
        return str(target.path)

    def check_same_run(self, other: RunFolder, verb: str) -> int:
        """Returns how many more steps `other` has taken."""
        plan = other.plan()
        same = (plan.demos_digest, plan.settings.algo) == (
            self.plan.demos_digest,
            self.plan.settings.algo,
        )
        ours, theirs = (journal.read_rows(f.transitions, self.plan) for f in (self.folder, other))
        shared = min(len(ours), len(theirs))
        if not same or ours[:shared].tobytes() != theirs[:shared].tobytes():
            raise UserError(
                f"Will not {verb} {other.path}: it holds another run, with other demonstrations "
                "or steps. Use from_checkpoint to open it."
            )
        return len(theirs) - len(ours)

    def restore_from_path(self, path: str | Path, **ignored: Any) -> None:
        """Steps that this run took after the checkpoint are kept, and learned from again."""
        source = RunFolder(Path(path))
        ahead = self.check_same_run(source, "restore from")
        if (arrays := source.load_checkpoint()) is None:
            raise UserError(f"{path} holds no checkpoint.")
        if ahead > 0:
            self.folder.transitions.mkdir(exist_ok=True)
            name = f"{len(journal.segments(self.folder.transitions)):06d}.bin"
            rows = journal.read_rows(source.transitions, self.plan)[-ahead:]
            files.write(self.folder.transitions / name, rows.tobytes())
        for name in ("progress.csv", "bc.onnx"):
            if (source.path / name).exists():
                files.write(self.folder.path / name, (source.path / name).read_bytes())
        self.log.close()
        self.restore_run(arrays)
        self.checkpoint()
        self.sync_weights()

    @classmethod
    def from_checkpoint(cls, path: Any, out: str | Path | None = None, **settings: Any) -> Any:
        """A new algorithm that goes on from a checkpoint or a run's folder, in a folder of its own.

        `settings` may raise `steps`, or give again an `env` that came from Python.
        """
        source = RunFolder(Path(getattr(path, "path", path)))
        copy = Path(out or Path.home() / "ray_results" / f"mrfil-{uuid.uuid4().hex[:8]}").resolve()
        RunFolder(copy).check_free()
        copy_run(source, RunFolder(copy))
        config = cls.get_default_config()  # type: ignore[attr-defined]
        algo = source.config()["algo"]
        return config.imitation(algo=algo, out=copy, resume=True, **settings).build_algo()


def copy_run(source: RunFolder, target: RunFolder) -> None:
    """A copy that stands alone, even of a sweep's trial."""
    skipped = shutil.ignore_patterns(".*", "events.*", "*.log")
    shutil.copytree(source.path, target.path, ignore=skipped, dirs_exist_ok=True)
    if (demos := source.demos_folder()) and demos.name != DEMOS:
        shutil.copytree(demos, target.path / DEMOS, dirs_exist_ok=True)
        target.write_plan(source.plan(), DEMOS)
