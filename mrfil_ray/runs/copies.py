"""Copies of a run's folder, which are its RLlib checkpoints: YAML and arrays, with no pickle."""

import shutil

import numpy as np

from mrfil_ray import files
from mrfil_ray.errors import UserError
from mrfil_ray.runs import journal
from mrfil_ray.runs.folder import DEMOS, RunFolder
from mrfil_ray.runs.selection import CLONE_FILE, SNAPSHOTS


def copy_run(source: RunFolder, target: RunFolder) -> None:
    """A copy that stands alone, even of a sweep's trial."""
    skipped = shutil.ignore_patterns(".*", "events.*", "*.log")
    shutil.copytree(source.path, target.path, ignore=skipped, dirs_exist_ok=True)
    if (demos := source.demos_folder()) and demos.name != DEMOS:
        shutil.copytree(demos, target.path / DEMOS, dirs_exist_ok=True)
        target.write_plan(source.plan(), DEMOS)


def steps_ahead(other: RunFolder, own: RunFolder, verb: str) -> np.ndarray:
    """The rows that `other` has beyond `own`'s. It must be the same run."""
    plans = [folder.plan() for folder in (own, other)]
    same = len({(plan.demos_digest, plan.settings.algo) for plan in plans}) == 1
    ours, theirs = (journal.read_rows(folder.transitions, plans[0]) for folder in (own, other))
    shared = min(len(ours), len(theirs))
    if not same or ours[:shared].tobytes() != theirs[:shared].tobytes():
        raise UserError(
            f"Will not {verb} {other.path}: it holds another run, with other demonstrations "
            "or steps. Use from_checkpoint to open it."
        )
    return theirs[shared:]


def save_copy(own: RunFolder, target: RunFolder) -> None:
    if target.path.is_relative_to(own.path.resolve()):
        raise UserError("Save outside the run's folder, which has checkpoints of its own.")
    if target.exists:
        if len(steps_ahead(target, own, "overwrite")):
            raise UserError(f"Will not overwrite {target.path}: it holds later steps.")
        for name in ("checkpoints", "transitions"):  # Its steps may lie in other files than ours.
            shutil.rmtree(target.path / name, ignore_errors=True)
    copy_run(own, target)


def take_over(own: RunFolder, source: RunFolder) -> dict[str, np.ndarray]:
    """Bring in what a copy has, and return its checkpoint. Our own later steps are kept."""
    ahead = steps_ahead(source, own, "restore from")
    if (arrays := source.load_checkpoint()) is None:
        raise UserError(f"{source.path} holds no checkpoint.")
    if len(ahead):
        journal.add_segment(own.transitions, own.plan(), ahead)
    for pattern in ("progress.csv", CLONE_FILE, f"{SNAPSHOTS}/*.onnx"):
        for path in source.path.glob(pattern):
            files.write(own.path / path.relative_to(source.path), path.read_bytes())
    return arrays
