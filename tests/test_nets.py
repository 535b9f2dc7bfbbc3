"""Networks, the normaliser and the optimisers, on cases with known answers."""

import math

import numpy as np
import pytest
import torch
from helpers import episodes_through, normaliser_for

from mrfil_ray.agents.methods import resolve
from mrfil_ray.data.batch import Batch
from mrfil_ray.errors import RunError
from mrfil_ray.nets.actor import SquashedGaussian, TimedActor
from mrfil_ray.nets.arrays import load_arrays, to_arrays
from mrfil_ray.nets.dynamics import DynamicsModel
from mrfil_ray.nets.metrics import RunningMeans
from mrfil_ray.nets.mlp import MLP
from mrfil_ray.nets.normaliser import OBS_LIMIT, Normaliser
from mrfil_ray.nets.optim import AdamW, minimise
from mrfil_ray.nets.soap import Soap

pytestmark = pytest.mark.usefixtures("seeded")


def test_log_density_is_that_of_a_squashed_gaussian():
    mean, log_std = torch.randn(50, 3) / 2, torch.randn(50, 3) / 4 - 1
    action, log_prob = SquashedGaussian(mean, log_std).sample_with_log_prob()
    normal = torch.distributions.Normal(mean, log_std.exp())
    wanted = (normal.log_prob(action.atanh()) - (1 - action**2).log()).sum(1)
    torch.testing.assert_close(log_prob, wanted, atol=1e-3, rtol=0)


def test_each_row_gets_the_actor_of_its_time_step():
    actor = TimedActor(3, 1, [4], horizon=3, std=0.1)
    actor.net.layers[-1][1].data.copy_(torch.tensor([0.1, 0.2, 0.3]).atanh().view(3, 1, 1))
    actions = actor(torch.randn(4, 3), torch.tensor([1, 0, 2, 9]))
    assert actions[:, 0].tolist() == pytest.approx([0.2, 0.1, 0.3, 0.3])


def test_the_normaliser_ignores_constant_columns_and_evens_out_scales():
    seen = np.random.default_rng(0).normal(size=(500, 4)) * [1e-6, 1e6, 0, 0] + [0, 1e7, 7, 0]
    seen[3, 3] = 50  # A contact force that shows once.
    normaliser = normaliser_for(episodes_through(seen, actions=lambda seen: seen[:, :1]))
    obs = normaliser.obs(normaliser.tensor(seen))
    assert obs.std(0)[:2].tolist() == pytest.approx([1, 1], abs=0.01)
    assert normaliser.obs(torch.tensor([0, 1e7, 1e9, 1e9]))[2:].tolist() == [0, OBS_LIMIT]


def test_gradients_are_clipped_and_a_nan_loss_stops_the_run():
    weight = torch.nn.Parameter(torch.zeros(2))
    optimiser = AdamW([weight], 0.1, max_grad_norm=1.0)
    optimiser.step(weight @ torch.tensor([30.0, 40.0]))
    assert optimiser.moments["exp_avg"][0].tolist() == pytest.approx([0.06, 0.08])
    means = RunningMeans()
    means.add(critic_loss=torch.tensor(math.nan))
    with pytest.raises(RunError, match="critic_loss is nan"):
        means.take()


def test_adamw_is_torchs():
    ours, theirs = (torch.nn.Parameter(torch.ones(5)) for _ in range(2))
    optimiser, reference = (
        AdamW([ours], 0.1, 0.3),
        torch.optim.AdamW([theirs], 0.1, weight_decay=0.3),
    )
    for wanted in torch.randn(20, 5):
        optimiser.step((ours - wanted).square().sum())
        reference.zero_grad()
        (theirs - wanted).square().sum().backward()
        reference.step()
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize(("max_size", "learns"), [(7, True), (6, False)])
def test_soap_learns_a_direction_that_inputs_hardly_vary_in_unless_too_wide(max_size, learns):
    x = torch.randn(256, 1) + 0.02 * torch.randn(256, 6)
    y, net = 2 * (x[:, :1] - x[:, 1:2]), MLP([6, 1])
    optimiser = Soap(net.parameters(), 0.05, max_size=max_size)
    error = (
        minimise(lambda rows: (net(rows) - y).square().mean(), lambda: x, optimiser, 300) / y.var()
    )
    assert error < 0.01 if learns else 0.1 < error < 2


@pytest.mark.parametrize("max_matrix_size", [768, 2])
def test_the_model_learns_an_actions_effect_and_where_it_is_unsure(max_matrix_size):
    def draw():
        obs, action = 2 * torch.rand(128, 1) - 1, 2 * torch.rand(128, 1) - 1
        next_obs = obs + 0.5 * action + (obs > 0) * torch.randn_like(obs)
        return Batch(obs, action, next_obs, torch.zeros(128))

    settings = resolve({"model_hidden": [32, 32], "max_matrix_size": max_matrix_size})
    model = DynamicsModel(settings, Normaliser(1, -np.ones(1), np.ones(1)))
    model.fit(draw, 400, lambda share: None)
    sure, unsure, action = (torch.full((2000, 1), value) for value in (-0.5, 0.5, 0.6))
    assert model(sure, action)[0].mean().item() == pytest.approx(-0.2, abs=0.03)
    assert model.sample(sure, action)[0].std() < 0.05
    noise = model.sample(unsure, action)[0].std().item()
    assert noise == pytest.approx(settings.model_noise * 0.8, abs=0.2)


def test_arrays_hold_a_shared_part_once_and_must_all_be_there():
    net = MLP([2, 1])
    twice = torch.nn.ModuleDict({"one": net, "other": net})
    arrays = to_arrays(twice)
    assert list(arrays) == ["one.weights.0", "one.weights.1"]
    del arrays["one.weights.1"]
    with pytest.raises(RunError, match=r"differ in one\.weights\.1"):
        load_arrays(twice, arrays)
