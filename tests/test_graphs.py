"""Replayed updates give what plain ones do. They run on a GPU if there is one, and need no Ray."""

from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
import torch
from bare import Bare
from pretend_graphs import pretend_graphs

from mrfil_ray.agents.methods import METHODS
from mrfil_ray.data.episodes import Source
from mrfil_ray.data.record import episodes, gather
from mrfil_ray.envs import EnvRecipe
from mrfil_ray.nets.arrays import to_arrays
from mrfil_ray.policies.load import load_policy

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
BRIEF = {
    **dict.fromkeys(("bc_updates", "model_updates", "mbsr_updates", "refit_updates"), 6),
    **{"ensemble_updates": 2, "warmup_steps": 4, "round_steps": 8, "model_horizon": 2},
    **{"hidden": [16], "model_hidden": [16], "full_effort_steps": 10, "bfloat16": False},
    "expert": "toy:dock",
}


def learned(algo, graphs, **more):
    """The last round is an operator's, which changes what an update does."""
    own = {k: v for k, v in BRIEF.items() if k in METHODS[algo].settings.model_fields}
    if algo != "sac":
        with EnvRecipe("toy:Dock-v0").make() as env:
            own["demos"] = gather(episodes(env, load_policy("toy:dock", env), 4, seed=0))
    run = Bare(DEVICE, algo=algo, env="toy:Dock-v0", cuda_graphs=graphs, **own | more)
    run.fit_reward()
    first = run.take()
    with pretend_graphs() if graphs and DEVICE == "cpu" else nullcontext():
        run.pretrain()
        for source in (Source.LEARNER, Source.LEARNER, Source.INTERVENTION):
            run.learn(replace(first, source=np.full(len(first), source)))
    return run


@pytest.mark.parametrize(
    ("algo", "more"),
    [
        *((algo, {}) for algo in ("sam-bc", "sac", "mobile", "dagger")),
        ("mrfil-paper", {"model_horizon": 0, "full_effort_steps": 0}),
        ("mrfil", {"directed": False}),
        ("mrfil", {"directed": True, "memory": True, "task_reward": 1}),
    ],
)
def test_replayed_updates_equal_plain_ones(algo, more):
    plain, replayed = (learned(algo, graphs, **more) for graphs in (False, True))
    assert algo == "dagger" or any(replayed.agent.graphs.cases.values())
    torch.testing.assert_close(to_arrays(replayed.agent), to_arrays(plain.agent), rtol=0, atol=0)
    assert replayed.metrics == plain.metrics
