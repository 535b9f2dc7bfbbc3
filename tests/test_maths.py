"""The agents, on cases with known answers."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import agent_on, episodes_through, pretrain, run

from mrfil_ray.agents.bc.agent import BC
from mrfil_ray.agents.fail.agent import log_density
from mrfil_ray.agents.methods import resolve
from mrfil_ray.agents.mobile.agent import MobILE
from mrfil_ray.agents.mrfil import corollary
from mrfil_ray.agents.mrfil.agent import make_mrfil
from mrfil_ray.agents.mrfil.paper import PaperMRFIL
from mrfil_ray.agents.rollouts import branches
from mrfil_ray.agents.sac.expert import Expert
from mrfil_ray.agents.sam.agent import SAM
from mrfil_ray.algorithms.migration import upgraded
from mrfil_ray.data.batch import Batch
from mrfil_ray.nets.actor import Actor
from mrfil_ray.nets.arrays import to_arrays
from mrfil_ray.nets.dynamics import DynamicsModel
from mrfil_ray.nets.normaliser import Normaliser

pytestmark = pytest.mark.usefixtures("seeded")


def test_the_maths_imports_neither_ray_nor_mujoco_and_help_no_torch():
    code = """
import sys, pkgutil, importlib, mrfil_ray.cli.main
assert "torch" not in sys.modules and "numpy" not in sys.modules
import mrfil_ray.agents as package
for module in pkgutil.walk_packages(package.__path__, "mrfil_ray.agents."):
    importlib.import_module(module.name)
assert not {"ray", "mujoco", "gymnasium"} & set(sys.modules)
"""
    assert run(code, program=["-c"]) == (0, "")


@pytest.mark.parametrize(("terminal", "value"), [(False, 2.0), (True, 1.0)])
def test_a_time_out_bootstraps_and_a_fall_does_not(rope, terminal, value):
    given = {"gamma": 0.5, "target_rate": 0.2, "critic_lr": 3e-3, "entropy_in_target": False}
    agent = agent_on(Expert, rope.episodes, algo="sac", warmup_steps=2, batch_size=128, **given)
    actions, ends = np.random.default_rng(0).uniform(2, 6, (400, 1)), np.full(400, terminal)
    steps = replace(rope.episodes, actions=actions, terminals=ends, timeouts=~ends)
    agent.remember(replace(steps, rewards=np.ones(400)))
    agent.learn(400)
    batch = agent.replay.sample(100)
    assert agent.critic(batch.obs, batch.action).mean().item() == pytest.approx(value, abs=0.1)


def test_branches_stop_at_termination_and_explore_with_noise():
    actor = Actor(1, 1, [4], -5.0)

    def model(obs, action):
        return obs + 1, obs[:, 0] - 1.5

    rows = branches(actor, model, torch.tensor([[0.0], [2.0]]), 10)
    assert (rows.obs[:, 0].tolist(), rows.terminal.tolist()) == ([0, 2, 1, 2], [0, 1, 0, 1])
    noisy = branches(actor, model, torch.zeros(4000, 1), 1, noise=0.1)
    assert noisy.action.std().item() == pytest.approx(0.1, abs=0.01)


@pytest.mark.parametrize(("logit", "learner_return"), [(-9.0, 0.25 * 127 / 64), (9.0, 0.25)])
def test_the_corollarys_terms_where_all_are_known(logit, learner_return):
    """The expert acts with 0.5 and stays put. The policy, N(0, 0.25^2), earns half as much."""
    actor = Actor(1, 1, [4], 0.0)
    model = DynamicsModel(resolve({}), Normaliser(1, -np.ones(1), np.ones(1)))
    for net, outputs in ((actor.net, [0, math.log(0.25)]), (model.average.net, [0.2, logit, 0])):
        weight, bias = net.layers[-1]
        weight.data.zero_(), bias.data.copy_(torch.tensor([outputs]))
    model.average.linear.layers[-1][1].zero_()
    obs = torch.zeros(8, 1)
    expert = Batch(obs, obs + 0.5, obs, obs[:, 0])
    found = corollary.return_gap(
        actor, model, lambda batch: 0.25 + batch.action[:, 0] / 2, expert, gamma=0.5, falls=True
    )
    expert_return = 0.5 * 127 / 64  # Seven steps, after which the discount is below 0.01.
    wanted = {
        "expert_return": expert_return,
        "learner_return": learner_return,
        "gap": expert_return - learner_return,
        "model_error": 0.2**2 / 2,
        "policy_error": 0.6827,  # The means are two standard deviations apart.
        "bound": 2 * (0.5 * (0.02 + 0.6827) / 0.5**2 + 0.6827 / 0.5),
    }
    assert found == pytest.approx({f"corollary_{k}": v for k, v in wanted.items()}, abs=1e-3)
    assert corollary.bound(0.9, 0.02, 0.03) == pytest.approx(2 * (0.9 * 0.05 / 0.01 + 0.3))


@pytest.mark.parametrize(("algo", "paper"), [("mrfil", False), ("mrfil-paper", True)])
def test_mbsr_moves_the_actor_only_in_the_papers_preset(rope, algo, paper):
    sizes = {"bc_updates": 5, "model_updates": 5, "mbsr_updates": 8}
    agent = agent_on(make_mrfil, rope.episodes, algo=algo, **sizes)
    pretrain(agent)
    assert (type(agent) is PaperMRFIL) == paper
    assert (
        all(map(torch.equal, agent.actor.parameters(), agent.clone.parameters(), strict=True))
        != paper
    )
    assert not torch.equal(agent.critic.weights[0], agent.target_critic.weights[0])


def test_without_a_cloned_start_the_supervised_term_still_pulls_towards_the_expert(rope):
    given = {"tau": 100, "supervised_target": "bc", "bc_updates": 150, "actor_lr": 0.01}
    agent = agent_on(SAM, rope.episodes, algo="sam", **given)
    expert = agent.demos.sample(200)

    def error():
        return (agent.actor.mode(expert.obs) - expert.action).square().mean() / expert.action.var()

    assert list(agent.phases()) == ["bc_target"]
    pretrain(agent)
    assert error() > 0.5
    agent.remember(rope.episodes)
    agent.learn(150)
    assert error() < 0.05


def test_a_gripper_that_closes_only_in_the_last_action_is_cloned():
    seen = np.linspace(1, 0, 21)[:, None]
    demos = episodes_through(*[seen] * 20, actions=lambda seen: -np.ones_like(seen))
    demos = replace(demos, last_observations=seen[[-1] * 20], last_actions=np.ones((20, 1)))
    agent = agent_on(BC, demos, -1, 1, algo="bc", bc_updates=400)
    pretrain(agent)
    closes = agent.actor.mode(agent.normaliser.obs(agent.normaliser.tensor(seen)))[:, 0] > 0
    assert closes[-1] and not closes[:17].any()


def test_a_clipped_gaussian_has_its_tails_on_the_bounds():
    density = log_density(torch.tensor([[1.0], [-1.0]]), torch.full((2, 1), 0.5), 0.5).exp()
    tails = [math.erfc(z / math.sqrt(2)) / 2 for z in (1, 3)]
    assert density.tolist() == pytest.approx(tails, rel=1e-4)


def test_mobile_mixes_in_the_bonus_and_pays_for_finishing(rope):
    given = {"algo": "mobile", "bonus": 0.5, "gamma": 0.5, "termination": "success"}
    agent = agent_on(MobILE, rope.episodes, **given)  # Until it is updated, its reward is 0.1.
    batch = agent.demos.sample(2)._replace(terminal=torch.tensor([0.0, 1]), bonus=torch.ones(2))
    assert agent.relabel(batch).reward.tolist() == pytest.approx([0.55, 1.1])


def wide_agent(columns, **settings):
    seen = np.random.default_rng(0).normal(size=(30, columns))
    demos = episodes_through(seen, actions=lambda seen: 4 + np.tanh(seen[:, :1]))
    return agent_on(make_mrfil, demos, **settings)


def test_an_agents_size_grows_linearly_with_the_observations():
    sizes = [sum(a.size for a in to_arrays(wide_agent(n)).values()) for n in (800, 1600)]
    assert sizes[1] < 2 * sizes[0]


def test_a_checkpoint_with_wider_matrices_keeps_them():
    stored = to_arrays(wide_agent(20))
    settings, _ = upgraded(resolve({"max_matrix_size": 8}), stored)
    assert to_arrays(wide_agent(20, max_matrix_size=8)).keys() != stored.keys()
    assert (
        to_arrays(wide_agent(20, max_matrix_size=settings.max_matrix_size)).keys() == stored.keys()
    )
