"""The learning layer, on cases with known answers."""

import math

import numpy as np
import pytest
import torch
from helpers import agent_on, run, steps_of

from mrfil_ray.agents import corollary, fail, mbsr
from mrfil_ray.agents.descent import Descent, Tally, fit
from mrfil_ray.agents.discriminator import Discriminator
from mrfil_ray.agents.ensemble import BLOCKS, EnsembleReward, held_out_blocks
from mrfil_ray.agents.methods import resolve
from mrfil_ray.agents.mobile import MobILE
from mrfil_ray.agents.mrfil import MRFIL
from mrfil_ray.agents.networks import MLP, Actor, squashed_sample
from mrfil_ray.agents.replay import Batch, Ring, Steps
from mrfil_ray.agents.sac import SoftActorCritic
from mrfil_ray.agents.sam import SAM
from mrfil_ray.agents.soap import Soap
from mrfil_ray.agents.units import STATE_LIMIT, Units
from mrfil_ray.data import load_demos
from mrfil_ray.errors import RunError
from mrfil_ray.tasks import task_demos

pytestmark = pytest.mark.usefixtures("seeded")


def test_the_maths_imports_neither_ray_nor_mujoco_and_help_no_torch():
    code = """
import sys, pkgutil, importlib, mrfil_ray.cli.main
assert "torch" not in sys.modules and "numpy" not in sys.modules
import mrfil_ray.agents as package
for module in pkgutil.iter_modules(package.__path__):
    importlib.import_module(f"mrfil_ray.agents.{module.name}")
assert not {"ray", "mujoco", "gymnasium"} & set(sys.modules)
"""
    assert run(code, program=["-c"]) == (0, "")


def test_log_density_is_that_of_a_squashed_gaussian():
    mean, log_std = torch.randn(50, 3) / 2, torch.randn(50, 3) / 4 - 1
    a, log_prob = squashed_sample(mean, log_std)
    normal = torch.distributions.Normal(mean, log_std.exp())
    wanted = (normal.log_prob(a.atanh()) - (1 - a**2).log()).sum(1)
    torch.testing.assert_close(log_prob, wanted, atol=1e-3, rtol=0)


def test_reward_is_high_on_unseen_expert_data_and_low_on_random_actions():
    demos = load_demos(task_demos({"task": "halfcheetah"}))
    fitted, unseen = steps_of(demos.first(3)), steps_of(demos).take(slice(3000, None))
    units = Units(17, -np.ones(6), np.ones(6))
    units.fit(fitted)
    settings = resolve({"algo": "mrfil-paper"})
    reward = EnsembleReward(settings, units)
    reward.fit(fitted)
    reward.set_threshold()
    s, a, *_ = units.batch(unseen)
    random = 2 * torch.rand_like(a) - 1
    assert reward(s, a).mean() > 0.85
    assert reward(s, random).mean() < 0.05
    torch.testing.assert_close(reward.variance(s, a), reward.predictions(s, a).var(0).mean(1))

    reward.settings = resolve({"threshold": 0.25})
    reward.set_threshold()
    graded = reward.of_variance(torch.tensor([0, 0.25, 2.5]))
    assert graded.tolist() == pytest.approx([1, 0.5, 1 / (1 + 10**0.7)], abs=1e-4)


def test_thirty_percent_is_held_out():
    assert held_out_blocks(0.3).sum() == 0.3 * BLOCKS


@pytest.mark.parametrize(("ending", "value"), [("timeouts", 2.0), ("terminals", 1.0)])
def test_a_time_out_bootstraps_and_a_fall_does_not(rope, ending, value):
    agent = agent_on(SoftActorCritic, rope, gamma=0.5, target_rate=0.2, critic_lr=3e-3)
    steps = agent.demos._replace(terminals=np.zeros(400, bool), timeouts=np.zeros(400, bool))
    steps = steps._replace(actions=np.random.default_rng(0).uniform(2, 6, (400, 1)))
    agent.remember(steps._replace(**{ending: np.ones(400, bool)}), np.ones(400))
    agent.learn(400)
    s, a, *_ = agent.real.sample(100)
    assert agent.critic(s, a).mean().item() == pytest.approx(value, abs=0.1)


def test_units_ignore_constant_columns_and_even_out_scales():
    seen = np.random.default_rng(0).normal(size=(500, 4)) * [1e-6, 1e6, 0, 0] + [0, 1e7, 7, 0]
    seen[3, 3] = 50  # A contact force that shows once.
    units = Units(4, np.zeros(1), np.ones(1))
    units.fit(Steps(seen, np.zeros((500, 1)), np.roll(seen, 1, 0), *np.zeros((2, 500), bool)))
    s = units.state(units.tensor(seen))
    assert s.std(0)[:2].tolist() == pytest.approx([1, 1], abs=0.01)
    later = units.state(torch.tensor([0, 1e7, 1e9, 1e9]))
    assert later[2:].tolist() == [0, STATE_LIMIT]


def test_ring_keeps_the_newest_rows():
    ring, count = Ring(10, 1, 1), 0
    for size in (3, 4, 6, 25, 1):
        values = torch.arange(count, count := count + size).float()
        ring.add(Batch(values[:, None], values[:, None], values, values[:, None], values))
        assert ring.newest(len(ring)).r.tolist() == list(range(max(count - 10, 0), count))


def test_branches_stop_at_termination_and_explore_with_noise():
    actor = Actor(1, 1, [4], -5.0)

    def model(s, a):
        return s + 1, s[:, 0] - 1.5

    rows = mbsr.branches(actor, model, torch.tensor([[0.0], [2.0]]), 10)
    assert (rows.s[:, 0].tolist(), rows.done.tolist()) == ([0, 2, 1, 2], [0, 1, 0, 1])
    noisy = mbsr.branches(actor, model, torch.zeros(4000, 1), 1, noise=0.1)
    assert noisy.a.std().item() == pytest.approx(0.1, abs=0.01)


def test_the_bound_is_equation_5():
    assert corollary.bound(0.9, 0.02, 0.03) == pytest.approx(2 * (0.9 * 0.05 / 0.01 + 0.3))
    assert corollary.total_variation(torch.tensor([[2.0]])).item() == pytest.approx(
        0.6827, abs=1e-4
    )


@pytest.mark.parametrize(("algo", "moves"), [("mrfil", False), ("mrfil-paper", True)])
def test_mbsr_moves_the_actor_only_in_the_papers_preset(rope, algo, moves):
    sizes = {"bc_updates": 5, "model_updates": 5, "mbsr_updates": 8}
    agent = agent_on(MRFIL, rope, algo=algo, **sizes)
    metrics = [phase(lambda share: None) for phase in agent.phases().values()][-1]
    same = all(map(torch.equal, agent.actor.parameters(), agent.cloned.parameters()))
    assert same != moves
    assert not torch.equal(agent.critic.weights[0], agent.target.weights[0])
    assert 0 <= metrics["corollary_gap"] <= metrics["corollary_bound"]


def test_n_step_rows_stop_at_an_episodes_end(rope):
    agent = agent_on(SAM, rope, algo="sam", gamma=0.5)
    agent.discriminator.forward = lambda batch: torch.ones(len(batch.s))
    steps = agent.demos.take(slice(96, 104))
    agent.remember(steps._replace(terminals=np.arange(8) == 7), None)
    rows = agent.n_step(300, 3)
    found = set(zip(rows.r.tolist(), (0.5 * (1 - rows.done)).tolist(), strict=True))
    assert found == {(1.75, 0.125), (1.5, 0.25), (1, 0.5), (1.75, 0), (1.5, 0), (1, 0)}


@pytest.mark.parametrize("termination", ["success", "failure"])
def test_the_absorbing_state_pays_only_if_the_expert_goes_there(rope, termination):
    agent = agent_on(SAM, rope, algo="sam", absorbing=True, termination=termination)
    judge = Discriminator(agent.settings, agent.units, agent.demos)
    learner = agent.units.draw(agent.demos, 128)
    learner.done[:2] = float(termination == "failure")
    for _ in range(300):
        judge.update(learner, Tally())
    forever = judge(learner._replace(done=torch.ones(128))).mean() * (1 - agent.settings.gamma)
    assert forever > 1.5 if termination == "success" else forever < 0.2


def test_a_clipped_gaussian_has_its_tails_on_the_bounds():
    density = fail.log_density(torch.tensor([[1.0], [-1.0]]), torch.full((2, 1), 0.5), 0.5).exp()
    tails = [math.erfc(z / math.sqrt(2)) / 2 for z in (1, 3)]
    assert density.tolist() == pytest.approx(tails, rel=1e-4)


def test_descent_clips_and_a_nan_loss_stops_the_run():
    weight = torch.nn.Parameter(torch.zeros(2))
    descent = Descent([weight], 0.1, clip=1.0)
    descent.step(weight @ torch.tensor([30.0, 40.0]))
    assert descent.moments["exp_avg"][0].tolist() == pytest.approx([0.06, 0.08])
    tally = Tally()
    tally.add(critic_loss=torch.tensor(math.nan))
    with pytest.raises(RunError, match="critic_loss is nan"):
        tally.take()


def test_descent_is_torchs_adamw():
    ours, theirs = (torch.nn.Parameter(torch.ones(5)) for _ in range(2))
    descent, optimiser = (
        Descent([ours], 0.1, 0.3),
        torch.optim.AdamW([theirs], 0.1, weight_decay=0.3),
    )
    for wanted in torch.randn(20, 5):
        descent.step((ours - wanted).square().sum())
        optimiser.zero_grad()
        (theirs - wanted).square().sum().backward()
        optimiser.step()
    torch.testing.assert_close(ours, theirs)


def test_soap_learns_a_direction_that_the_inputs_hardly_vary_in():
    x = torch.randn(256, 1) + 0.02 * torch.randn(256, 6)
    y = 2 * (x[:, :1] - x[:, 1:2])
    errors = {}
    for kind in (Descent, Soap):
        net = MLP([6, 1])
        loss = fit(kind(net.parameters(), 0.05), lambda net=net: (net(x) - y).square().mean(), 300)
        errors[kind] = float(loss / y.var())
    assert errors[Soap] < 0.01 < 0.1 < errors[Descent]


def test_mobile_pays_on_the_experts_states_and_not_for_going_where_nobody_has(rope):
    agent = agent_on(MobILE, rope, algo="mobile", bonus=0)
    shown = agent.units.draw(agent.demos, 500)
    agent.fit_witness(shown.s2 + 3)
    rewards = [agent.reward(shown._replace(s2=shown.s2 + by)).mean() for by in (0, 3, -12)]
    assert rewards[0] == pytest.approx(1.1, abs=0.05)
    assert rewards[1] == pytest.approx(0.1, abs=0.05)
    assert rewards[2] < 0.3
