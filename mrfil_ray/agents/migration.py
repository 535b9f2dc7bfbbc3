"""MRFIL's checkpoints of format version 1, as today's arrays."""

import numpy as np

from mrfil_ray.agents.agent import Arrays
from mrfil_ray.agents.m0 import ACTION_GAIN

OLD = "m0.net.weights."
SMALL_ERROR = -5.0


def upgraded(stored: Arrays, fresh: Arrays) -> Arrays:
    """`stored`, with its m0 rebuilt to predict the same. `fresh` is a new agent's state.

    Version 1's m0 had no linear map, predicted no error, and took actions unscaled. Its optimiser
    starts again, and only as many of the newest branches are kept as are now.
    """
    count = sum(name.startswith(OLD) for name in stored)
    if not count:
        return stored
    weights = [stored[f"{OLD}{i}"].copy() for i in range(count)]
    spread, states = stored["units.action_spread"], len(stored["units.mean"])
    weights[0][states:] *= spread[:, None] / ACTION_GAIN
    for i, value in ((-2, 0.0), (-1, SMALL_ERROR)):
        weights[i] = np.pad(weights[i], ((0, 0), (0, states)), constant_values=value)
    state = {name: stored.get(name, array) for name, array in fresh.items()}
    state |= {name: array for name, array in fresh.items() if name.startswith("m0.descent.")}
    for predictor in ("m0.fitted", "m0.average"):
        state |= {f"{predictor}.net.weights.{i}": weight for i, weight in enumerate(weights)}
        state[f"{predictor}.linear.weights.1"] = np.zeros_like(weights[-1])
    rows, added = stored["imagined.rows"], int(stored["imagined.added"])
    room = len(fresh["imagined.rows"])
    newest = np.arange(max(added - room, 0), added)
    state["imagined.rows"] = fresh["imagined.rows"].copy()
    state["imagined.rows"][newest % room] = rows[newest % len(rows)]
    return state
