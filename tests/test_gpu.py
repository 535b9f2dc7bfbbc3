"""What can be shown of the GPU path without a GPU."""

import pytest
import ray
import torch
from helpers import ROPE, config_for, finish, tiny
from pretend_gpu import CUDA, on_gpu, pretend_gpu

from mrfil_ray.agents.methods import METHODS
from mrfil_ray.algorithms.device import uses_gpu
from mrfil_ray.errors import UserError

FEATURES = {"differences": [[0, 1]], "angles": [2], "relative_actions": [0]}
REMEMBERING = {
    "directed": True,
    "relations": [[0, [[1, 2]]]],
    "memory": True,
    "chunk": 2,
    "max_action_change": [1],
}
BRIEF = {
    **dict.fromkeys(("bc_updates", "ensemble_updates", "model_updates", "mbsr_updates"), 2),
    **{"refit_updates": 2, "warmup_steps": 4, "round_steps": 4, "horizon": 2, "game_updates": 1},
    "expert": "toy:walk",
}


@pytest.mark.parametrize(
    ("algo", "more"),
    [*((algo, {}) for algo in METHODS), ("mrfil", REMEMBERING | {"task_reward": 1})],
)
def test_a_method_learns_saves_and_resumes_on_the_device(algo, more, local_ray, rope, tmp_path):
    own = {k: v for k, v in BRIEF.items() if k in METHODS[algo].settings.model_fields}
    own |= {} if algo == "sac" else {"demos": rope, **FEATURES, **more}
    given = tiny(algo, env=ROPE, steps=8, eval_episodes=0, graphs=False, **own)
    with pretend_gpu() as gpu:
        finish(config_for(tmp_path, **given).build_algo())
        assert "_fused_adamw_" in gpu.kernels
        resumed = config_for(tmp_path, algo, resume=True, steps=12).build_algo()
        summary = finish(resumed)
        assert all(map(on_gpu, resumed.learner.agent.parameters()))
    assert not gpu.problems
    assert (summary["status"], summary["env_steps"]) == ("finished", 0 if algo == "bc" else 12)


@pytest.mark.parametrize(
    ("use", "refused"),
    [
        (lambda x: x + torch.ones(2), True),
        (lambda x: torch.ones(2, 2) @ x.exp(), True),
        (lambda x: x.numpy(), True),
        (lambda x: x[torch.tensor([0])] * torch.tensor(2.0), False),
        (lambda x: x.cpu().numpy(), False),
    ],
)
def test_the_pretend_device_refuses_what_cuda_does(use, refused):
    with pretend_gpu() as gpu:
        use(torch.ones(2).to(CUDA))
    assert bool(gpu.problems) == refused


@pytest.fixture
def counted(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)


def test_a_gpu_that_computes_is_used(counted):
    with pretend_gpu() as gpu:
        assert [uses_gpu(device) for device in ("auto", "cuda", "cpu")] == [True, True, False]
    assert "mm" in gpu.kernels


def test_a_gpu_that_cannot_compute_is_left_with_the_reason(counted, monkeypatch, caplog):
    def lacking(*args, **kwargs):
        raise RuntimeError("CUDA error: no kernel image is available\nFor debugging...")

    monkeypatch.setattr(torch, "ones", lacking)
    assert not uses_gpu("auto")
    assert "Learning on the CPU" in caplog.text and "no kernel image is available)" in caplog.text
    with pytest.raises(UserError, match="no kernel image"):
        uses_gpu("cuda")


def test_without_a_gpu_nothing_is_said(monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    assert not uses_gpu("auto") and not caplog.text


@pytest.mark.parametrize(("device", "gpus"), [("cuda", 1), ("auto", 0)])
def test_tune_reserves_the_gpu_that_a_run_asks_for(device, gpus, tmp_path):
    config = config_for(tmp_path, task="hopper", device=device)
    request = config.algo_class.default_resource_request(config.to_dict())
    assert request.required_resources.get("GPU", 0) == gpus


def test_a_worker_that_reserved_no_gpu_uses_none(local_ray):
    @ray.remote(max_calls=1)
    def in_worker():
        torch.cuda.device_count = lambda: 1
        uses_gpu("cuda")

    with pytest.raises(UserError, match="reserves no GPU"):
        ray.get(in_worker.remote())
