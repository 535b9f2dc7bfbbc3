"""Replayed updates give what plain ones do. They run on a GPU if there is one, and need no Ray."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from bare import Bare

from mrfil_ray.agents.methods import METHODS
from mrfil_ray.data.episodes import Source
from mrfil_ray.data.record import episodes, gather
from mrfil_ray.envs import EnvRecipe
from mrfil_ray.nets.arrays import to_arrays
from mrfil_ray.nets.compute import computing
from mrfil_ray.nets.cpu_graph import CpuGraph, Pool
from mrfil_ray.nets.graphs import Graphs
from mrfil_ray.policies.load import load_policy

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
BRIEF = {
    **dict.fromkeys(("bc_updates", "model_updates", "mbsr_updates", "refit_updates"), 6),
    **{"ensemble_updates": 2, "warmup_steps": 4, "round_steps": 8, "model_horizon": 2},
    **{"hidden": [16], "model_hidden": [16], "full_effort_steps": 10, "bfloat16": False},
    "expert": "toy:dock",
}


@pytest.fixture(autouse=True)
def recorded_at_once(monkeypatch):
    monkeypatch.setattr("mrfil_ray.nets.graphs.PLAIN_RUNS", 1)


def learned(algo, graphs, **more):
    """The last round is an operator's, which changes what an update does."""
    own = {k: v for k, v in BRIEF.items() if k in METHODS[algo].settings.model_fields}
    if algo != "sac":
        with EnvRecipe("toy:Dock-v0").make() as env:
            own["demos"] = gather(episodes(env, load_policy("toy:dock", env), 4, seed=0))
    run = Bare(DEVICE, algo=algo, env="toy:Dock-v0", graphs=graphs, **own | more)
    run.fit_reward()
    first = run.take()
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
        ("mrfil", {"directed": False, "bfloat16": True}),
        ("mrfil", {"directed": True, "memory": True, "task_reward": 1}),
    ],
)
def test_replayed_updates_equal_plain_ones(algo, more, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": True})
    plain, replayed = (learned(algo, graphs, **more) for graphs in (False, True))
    assert algo == "dagger" or replayed.agent.graphs.cases
    torch.testing.assert_close(to_arrays(replayed.agent), to_arrays(plain.agent), rtol=0, atol=0)
    assert replayed.metrics == plain.metrics


def test_a_value_that_a_replay_would_miss_is_refused():
    graphs, update = Graphs(), lambda x: x * float(x.sum())
    with computing(0, 1, False, replay=True):
        graphs.run(update, torch.ones(2))
        with pytest.raises(RuntimeError, match="outside `on_host`"):
            graphs.run(update, torch.ones(2))


def test_a_long_chain_takes_the_memory_of_its_longest_lived_tensors():
    start = x = torch.zeros(100)
    with CpuGraph(pool := Pool()) as graph:
        for _ in range(50):
            x = x + 1
    start.fill_(3)
    graph.replay()
    assert x.tolist() == [53] * 100
    assert len(pool.blocks) == 2
