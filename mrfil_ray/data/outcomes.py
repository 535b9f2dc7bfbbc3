"""How episodes went, where a recording says so, and leaving out those that failed."""

from dataclasses import replace

import numpy as np

from mrfil_ray.data.demonstrations import Demonstrations
from mrfil_ray.data.episodes import Outcome
from mrfil_ray.data.log import MARKS, Log
from mrfil_ray.data.reading import Reading, listed
from mrfil_ray.errors import UserError

NEVER_SET = -2
"""An episode's success flag is never set. What that means depends on the other files too."""


def read_outcomes(
    log: Log, starts: np.ndarray, last_steps: np.ndarray, reading: Reading
) -> np.ndarray | None:
    """An episode succeeded if its flag is set at any step. Only the last step can rule it out."""
    if log.outcomes is not None:
        if len(log.outcomes) in (1, len(starts)):
            return np.broadcast_to(log.outcomes, len(starts)).astype(np.int8)
        reading.say(
            f"Ignored its {len(log.outcomes):,} outcomes, as it has {len(starts):,} episodes."
        )
    if not any(role in log.data for role in MARKS):
        return None
    success, failure = (
        np.fmax.reduceat(log.data[role], starts) if role in log.data else np.nan * starts
        for role in MARKS
    )
    unset = log.data["success"][last_steps] == 0 if "success" in log.data else False
    found = [Outcome.SUCCESS, Outcome.FAILURE, NEVER_SET]
    return np.select([success == 1, failure == 1, unset], found, Outcome.UNKNOWN).astype("i1")


def without_failures(demos: Demonstrations, reading: Reading) -> Demonstrations:
    if (outcomes := demos.outcomes) is None:
        return demos
    if (unset := outcomes == NEVER_SET).any():
        if not (in_use := (outcomes == Outcome.SUCCESS).any()):
            reading.say("The success flag is never set in any episode, so it was taken as unused.")
        outcomes = np.where(unset, Outcome.FAILURE if in_use else Outcome.UNKNOWN, outcomes)
    known = (outcomes != Outcome.UNKNOWN).any()
    demos = replace(demos, outcomes=outcomes.astype(np.int8) if known else None)
    if not (failed := outcomes == Outcome.FAILURE).any():
        return demos
    if reading.options.keep_failures:
        reading.say(f"Kept {failed.sum():,} of {len(failed):,} episodes that are marked as failed.")
        return demos
    if failed.all():
        raise UserError(
            "Every episode is marked as failed, so none is left to learn from. "
            "Give --set keep_failures=true to use them anyway."
        )
    reading.say(
        f"Left out {failed.sum():,} of {len(failed):,} episodes that are marked as failed: "
        f"{listed(list(map(str, np.flatnonzero(failed))))} (from 0; see keep_failures)."
    )
    return demos.keep(np.repeat(~failed, demos.lengths))
