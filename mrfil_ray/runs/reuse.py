"""A run's own copy of the steps that it reuses, and of the policy that it goes on from."""

from pathlib import Path

import numpy as np

from mrfil_ray import files
from mrfil_ray.policies.load import open_onnx
from mrfil_ray.runs import journal
from mrfil_ray.runs.config_file import read_config
from mrfil_ray.runs.plan import Plan
from mrfil_ray.runs.sources import LAST_FILE, REUSED, oldest_first, policy_source

SAME_STEP = ["observation", "action", "step", "next_observation"]


def reused_parts(run: Path, plan: Plan) -> list[np.ndarray]:
    """The rows of each earlier run, oldest first."""
    kind = journal.row_type(plan)
    return [journal.read_segment(path, kind) for path in journal.segments(run / REUSED)]


def copy_sources(plan: Plan, run: Path) -> None:
    """What a source reused comes with it. Steps that arrive by two ways are kept once."""
    parts: list[np.ndarray] = []
    for source in oldest_first(plan.settings):
        theirs = plan.of_method(read_config(source)["algo"])
        own = journal.read_rows(source / "transitions", theirs)
        for rows in filter(len, [*reused_parts(source, theirs), own]):
            same = [part for part in parts if same_start(part, rows)]
            parts = [part for part in parts if not same_start(part, rows)]
            parts.append(max([rows, *same], key=len))
    for rows in parts:
        journal.add_segment(run / REUSED, plan, converted(rows, plan))
    if latest := policy_source(plan.settings):
        open_onnx(latest / LAST_FILE)
        policy = (latest / LAST_FILE).read_bytes()
        if plan.env_spec.cameras:
            from mrfil_ray.runs.joining import without_encoder  # It loads ONNX.

            policy = without_encoder(policy)
        files.write(run / REUSED / LAST_FILE, policy)


def same_start(one: np.ndarray, other: np.ndarray) -> bool:
    """Whether one is the other, or the other as it was before it went on."""
    shared = min(len(one), len(other))
    return all(np.array_equal(one[name][:shared], other[name][:shared]) for name in SAME_STEP)


def converted(rows: np.ndarray, plan: Plan) -> np.ndarray:
    """Without an expert's labels, unless the plan's method takes them."""
    kept = np.zeros(len(rows), journal.noted_type(journal.row_type(plan)))
    names = [name for name in journal.names(rows.dtype) if name != "label" or plan.label_size]
    kept[names] = rows[names]
    return kept
