"""An exported policy acts as the module does."""

import copy

import numpy as np
import onnx
import pytest
import torch
from helpers import ROOT, spec_for
from torch import nn

from mrfil_ray.nets.actor import Actor, TimedActor
from mrfil_ray.nets.normaliser import Normaliser
from mrfil_ray.nets.policy import Policy, TimedPolicy
from mrfil_ray.policies.load import OnnxPolicy
from mrfil_ray.runs.export import export_policy, export_sampler

pytestmark = pytest.mark.usefixtures("seeded")


class Summing(nn.Module):
    """Its action is the sum of the episode's observations so far."""

    state_size = 3

    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.ones(3))

    def forward(self, observation, state):
        state = state + self.gain * observation
        return state[:, :2], state


def gaussian():
    # Its `high` and `gain` start out equal, and an exporter may merge equal weights.
    return Policy(Normaliser(2, np.array([-3, 0]), np.ones(2)), Actor(2, 2, [8], 0.0))


def timed():
    return TimedPolicy(Normaliser(2, -np.ones(1), np.ones(1)), TimedActor(2, 1, [8], 4, 0.1))


def change(policy):
    for value in (*policy.parameters(), policy.normaliser.mean, policy.normaliser.gain):
        value.data.normal_()


def session(content):
    return OnnxPolicy(content).session


def signature(content):
    opened = session(content)
    return [(value.name, value.shape) for value in (*opened.get_inputs(), *opened.get_outputs())]


@torch.no_grad()
def test_later_exports_have_the_present_weights():
    policy, seen, noise = gaussian(), torch.randn(5, 2), torch.randn(5, 2)
    for _ in range(2):
        feed = {"observation": seen.numpy()}
        (mode,) = session(export_policy(policy, spec_for(2))).run(None, feed)
        (drawn,) = session(export_sampler(policy, spec_for(2))).run(
            None, feed | {"noise": noise.numpy()}
        )
        np.testing.assert_allclose(mode, policy(seen)[0], atol=1e-5)
        np.testing.assert_allclose(drawn, policy(seen, noise=noise)[0], atol=1e-5)
        change(policy)
    names = ("observation", "noise", "action")
    assert signature(export_sampler(policy, spec_for(2))) == [
        (name, ["batch", 2]) for name in names
    ]


def test_equal_weights_give_equal_bytes_and_no_number_is_drawn():
    policy = gaussian()
    first = export_policy(policy, spec_for(2))
    change(policy)
    before = torch.get_rng_state()
    assert (
        first
        != export_policy(policy, spec_for(2))
        == export_policy(copy.deepcopy(policy), spec_for(2))
    )
    export_sampler(policy, spec_for(2))
    assert torch.get_rng_state().equal(before)


def test_the_file_is_of_an_old_version_and_names_no_source():
    content = export_policy(gaussian(), spec_for(2))
    onnx.checker.check_model(model := onnx.load_from_string(content), full_check=True)
    assert model.ir_version <= 9 and [op.version for op in model.opset_import] == [17]
    assert b".py" not in content and bytes(ROOT) not in content


@torch.no_grad()
def test_a_timed_policy_takes_the_step():
    policy, seen, steps = timed(), torch.randn(3, 2), torch.tensor([0, 2, 9])
    change(policy)
    content = export_policy(policy, spec_for(2))
    (action,) = session(content).run(None, {"observation": seen.numpy(), "step": steps.numpy()})
    np.testing.assert_allclose(action, policy(seen, steps)[0], atol=1e-5)
    assert signature(content)[1:] == [("step", ["batch"]), ("action", ["batch", 1])]
    assert export_sampler(policy, spec_for(2)) is None


def test_state_is_carried_and_starts_again_at_step_zero():
    content = export_policy(Summing(), spec_for(3))
    widths = {"observation": 3, "state": 3, "action": 2, "next_state": 3}
    assert signature(content) == [(name, ["batch", width]) for name, width in widths.items()]
    policy = OnnxPolicy(content)
    actions = [policy(np.array([1, 10, 0]), step).tolist() for step in (0, 1, 2, 0, 1)]
    assert actions == [[1, 10], [2, 20], [3, 30], [1, 10], [2, 20]]
