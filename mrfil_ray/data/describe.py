"""What `demos inspect` says of demonstrations by themselves."""

from typing import Any

import numpy as np

from mrfil_ray.data.demonstrations import Demonstrations


def span(values: np.ndarray) -> dict[str, float]:
    return {"min": float(values.min()), "mean": float(values.mean()), "max": float(values.max())}


def ranges(*parts: np.ndarray) -> dict[str, Any]:
    low = np.min([part.min(0) for part in parts], axis=0)
    high = np.max([part.max(0) for part in parts], axis=0)
    constant = np.flatnonzero(low == high).tolist()
    return {"size": len(low), "min": low.tolist(), "max": high.tolist(), "constant": constant}


def describe(demos: Demonstrations) -> dict[str, Any]:
    return {
        "episodes": len(demos.ends),
        "transitions": len(demos),
        "terminated": int(demos.terminals.sum()),
        "truncated": int(demos.timeouts.sum()),
        "success_rate": demos.success_rate,
        "mean_return": demos.mean_return,
        "returns": None if demos.returns is None else span(demos.returns),
        "lengths": span(demos.lengths),
        "thinned": not demos.consecutive,
        "observation_keys": demos.layout,
        "action_keys": demos.action_layout,
        "cameras": {
            name: {"shape": list(frames.shape), "frames": len(frames)}
            for name, frames in demos.cameras.items()
        },
        "observation_names": demos.observation_names,
        "action_names": demos.action_names,
        "notes": demos.notes,
        "observations": ranges(demos.observations, demos.next_observations[demos.ends - 1]),
        "actions": ranges(demos.actions) if demos.has_actions else None,
    }
