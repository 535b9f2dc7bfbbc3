"""MRFIL's model, and its update through that model, on cases with known answers."""

import numpy as np
import pytest
import torch
from helpers import agent_on

from mrfil_ray import load_demos
from mrfil_ray.agents import imagination
from mrfil_ray.agents.landmarks import Landmarks
from mrfil_ray.agents.lookahead import look_ahead, without_outliers
from mrfil_ray.agents.m0 import M0, NOISE
from mrfil_ray.agents.mrfil import MRFIL
from mrfil_ray.agents.replay import Batch, Steps
from mrfil_ray.agents.starts import starts
from mrfil_ray.agents.units import Units
from mrfil_ray.runs.plan import prepare

pytestmark = pytest.mark.usefixtures("seeded")


@pytest.mark.parametrize(
    ("logit", "success", "wanted"), [(-30, False, 0.675), (30, False, 0.1), (30, True, 0.5)]
)
def test_a_branch_is_worth_its_discounted_rewards_and_then_half_the_critics_value(
    rope, logit, success, wanted
):
    agent = agent_on(MRFIL, rope, gamma=0.5)
    agent.ends_in_success = success
    agent.target.forward = lambda s, a: torch.full((2, len(s), 1), 8.0)
    path = look_ahead(
        agent.actor.sample,
        lambda s, a: (s, torch.full((len(s),), float(logit))),
        lambda steps: agent.with_finish(torch.full_like(steps.done, 0.1), steps.done),
        torch.zeros(4, 3),
        torch.zeros(4, 1),
        horizon=3,
        gamma=0.5,
    )
    assert imagination.value(agent, path).item() == pytest.approx(wanted)
    assert path.reached()[:, 0].tolist() == pytest.approx(
        [1, 0.5, 0.25] if logit < 0 else [1, 0, 0]
    )


def test_one_branchs_gradient_cannot_drown_the_others():
    gradient = torch.tensor([[1.0, 0], [0, 0.5], [300, 400]])
    torch.testing.assert_close(
        without_outliers(gradient), torch.tensor([[1, 0], [0, 0.5], [1.2, 1.6]])
    )


def test_real_returns_stop_at_a_fall_and_bootstrap_at_a_time_out(rope):
    agent = agent_on(MRFIL, rope, gamma=0.5)
    agent.target.forward = lambda s, a: torch.full((2, len(s), 1), 10.0)
    steps = agent.demos.take(slice(98, 102))  # Two steps to a time-out, and two to a fall.
    agent.remember(steps._replace(terminals=np.arange(4) == 3), np.arange(1.0, 5))
    rows, s = Batch.of(imagination.real_returns(agent, 64), 3), agent.real.newest(4).s
    found = [rows.r[(rows.s == one).all(1)].median().item() for one in s]
    assert found == pytest.approx([1 + 0.5 * (1 + 0.9 * 7), 7, 3 + 0.5 * (1 + 0.9 * 4), 4])


def test_m0_learns_an_actions_effect_and_where_it_is_unsure():
    def draw():
        s, a = 2 * torch.rand(128, 1) - 1, 2 * torch.rand(128, 1) - 1
        return Batch(s, a, s[:, 0], s + 0.5 * a + (s > 0) * torch.randn_like(s), torch.zeros(128))

    m0 = M0(Units(1, -np.ones(1), np.ones(1)), [32, 32])
    m0.pretrain(draw, 400, lambda share: None)
    sure, unsure = torch.full((2000, 1), -0.5), torch.full((2000, 1), 0.5)
    a = torch.full((2000, 1), 0.6)
    assert m0(sure, a)[0].mean().item() == pytest.approx(-0.2, abs=0.03)
    assert m0.sample(sure, a)[0].std() < 0.05
    assert m0.sample(unsure, a)[0].std().item() == pytest.approx(NOISE * 0.8, abs=0.2)


def test_updates_rise_at_first_and_fade_later(rope):
    agent, found = agent_on(MRFIL, rope, full_effort_steps=600), []
    for steps in (50, 100, 600, 1200, 60_000):
        agent.real.added.fill_(steps)
        found.append(agent.updates_per_step())
    assert found == pytest.approx([0.5, 1, 1, 0.25, 0.1])
    for agent.standing, wanted in ((0.7, 0.3), (0, 0.5)):
        assert agent.updates_per_step() == pytest.approx(wanted)


def test_bc_holds_on_only_where_the_reward_is_the_experts(rope):
    agent, weights = agent_on(MRFIL, rope, bc_hold=8), []
    for agent.standing in (1, 0.5, 0):
        weights.append(list(agent.lessons(torch.zeros(1, 3)))[-1][2])
    assert weights == [8, 1, 0]


def test_branches_start_more_often_where_demonstrations_are_sparse():
    seen = np.concatenate([np.linspace(0, 1, 900), np.linspace(2, 10, 100)])[:, None]
    steps = Steps(seen, seen, seen, np.zeros(1000, bool), np.zeros(1000, bool))
    drawn = Landmarks(Units(1, -np.ones(1), np.ones(1)), steps).draw(5000)
    assert (drawn > 1.5).float().mean().item() == pytest.approx(1000 / 1900, abs=0.03)


def test_the_adversarial_reward_is_learned_and_reprices_real_steps(rope):
    given = {"reward": "adversarial", "updates_per_step": 0.01, "model_updates_per_step": 0.01}
    agent = agent_on(MRFIL, rope, **given)
    strayed = agent.demos._replace(actions=np.full_like(agent.demos.actions, 6))
    agent.remember(strayed, np.full(strayed.count, 9.0))
    agent.learn(400)
    real = agent.repriced(agent.real.sample(200))
    undecided = np.log(2)
    assert real.r.mean() + 0.1 < undecided < agent.pay(agent.units.draw(agent.demos, 200)).mean()


@pytest.mark.parametrize(
    ("given", "gamma"),
    [
        ({"task": "hopper"}, 0.99),
        ({"task": "halfcheetah"}, 0.95),
        ({"task": "halfcheetah", "keep_one_in": 10}, 0.95),
        ({"task": "hopper", "gamma": 0.97}, 0.97),
        ({"task": "hopper", "algo": "mrfil-paper"}, 0.97),
    ],
)
def test_the_discount_follows_the_demonstrations_pace_unless_it_is_given(given, gamma):
    assert prepare(given)[0].settings.gamma == gamma


@pytest.mark.parametrize("one_in", [1, 5])
def test_thinned_demonstrations_add_starts_at_openings_and_inside_the_gait(one_in):
    turn = np.arange(1001) * 0.3
    ring = np.column_stack([np.cos(turn), np.sin(turn), 0 * turn]).astype(np.float32)
    demos = load_demos([{"observations": ring, "actions": 4 + ring[:-1, :1]}], keep_one_in=one_in)
    agent = agent_on(MRFIL, demos)
    seen = np.where(np.arange(1001)[:, None] < 25, 3 * ring, ring)  # The opening lies far out.
    agent.remember(Steps(seen[:-1], ring[1:, :1], seen[1:], *np.zeros((2, 1000), bool)), None)
    radius = torch.cat([starts(agent) for _ in range(50)]).norm(dim=1) / 2**0.5
    shares = [(radius > 2).float().mean().item(), (radius < 0.7).float().mean().item()]
    assert shares == pytest.approx([0.16, 0.035] if one_in > 1 else [0.008, 0], abs=0.015)
