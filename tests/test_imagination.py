"""MRFIL's update through its model, on cases with known answers."""

import numpy as np
import pytest
import torch
from helpers import agent_on, episodes_through, normaliser_for

from mrfil_ray import load_demos
from mrfil_ray.agents.mrfil.agent import make_mrfil
from mrfil_ray.agents.mrfil.course import Course
from mrfil_ray.agents.mrfil.imagination import rollout_value
from mrfil_ray.agents.mrfil.starts import Landmarks
from mrfil_ray.agents.rollouts import clip_outliers, differentiable_rollout
from mrfil_ray.data.batch import Batch
from mrfil_ray.nets.mixing import Demos
from mrfil_ray.runs.plan import prepare

pytestmark = pytest.mark.usefixtures("seeded")


@pytest.mark.parametrize(
    ("logit", "termination", "wanted"),
    [(-30, "failure", 0.675), (30, "failure", 0.1), (30, "success", 0.5)],
)
def test_a_rollout_is_worth_its_discounted_rewards_and_then_half_the_critics_value(
    rope, logit, termination, wanted
):
    agent = agent_on(make_mrfil, rope.episodes, gamma=0.5, termination=termination, model_horizon=3)
    agent.reward.forward = lambda batch: torch.full_like(batch.terminal, 0.1)
    rollout = differentiable_rollout(
        agent.actor.mode,
        lambda obs, action: (obs, torch.full((len(obs),), float(logit))),
        agent.imagined_reward,
        torch.zeros(4, 3),
        torch.zeros(4, 1),
        horizon=3,
        gamma=0.5,
    )
    value = rollout_value(rollout, agent.actor, lambda *_: torch.full((2, 4), 8.0), 0.5)
    assert value.item() == pytest.approx(wanted)
    weights = [1, 0.5, 0.25] if logit < 0 else [1, 0, 0]
    assert rollout.weights()[:, 0].tolist() == pytest.approx(weights)


@pytest.mark.parametrize(
    ("every", "wanted"), [(1, [0, 1, 2, 3, 4]), (2, [0, 2, 2, 4, 4]), (9, [4, 4, 4, 4, 4])]
)
def test_a_scored_step_stands_for_those_before_it(rope, every, wanted):
    agent = agent_on(make_mrfil, rope.episodes, model_horizon=5, reward_every=every)
    agent.reward.forward = lambda batch: batch.obs[:, 0]
    obs = (torch.arange(5.0)[:, None] + torch.tensor([0, 10])).view(10, 1)
    rewards = agent.imagined_reward(Batch(obs, obs, obs, torch.zeros(10))).view(5, 2)
    assert rewards.T.tolist() == [wanted, [10 + each for each in wanted]]


def test_the_course_leads_back_and_onwards_and_ignores_what_nobody_can_predict():
    turn, rng = np.arange(1001) * 0.3, np.random.default_rng(0)
    seen = np.column_stack([np.cos(turn), np.sin(turn), rng.normal(size=len(turn))])
    demos = load_demos([{"observations": seen, "actions": seen[:-1, :1]}], keep_one_in=5).episodes
    course = Course(normaliser := normaliser_for(demos))
    course.fit(Demos(demos, normaliser), 600)
    far = normaliser.obs(torch.tensor([[2.0, 0, 0]]))
    x, y, _ = (course.net(far) / normaliser.gain + normaliser.mean)[0].tolist()
    assert (x, y) == pytest.approx((np.cos(0.3), np.sin(0.3)), abs=0.15)
    assert course.weights[2] < 0.12


def test_one_rollouts_gradient_cannot_drown_the_others():
    gradient = torch.tensor([[1.0, 0], [0, 0.5], [300, 400]])
    torch.testing.assert_close(
        clip_outliers(gradient), torch.tensor([[1, 0], [0, 0.5], [1.2, 1.6]])
    )


def test_updates_rise_at_first_and_fade_later(rope):
    agent, found = agent_on(make_mrfil, rope.episodes, full_effort_steps=600), []
    for steps in (50, 100, 600, 1200, 60_000):
        agent.replay.added.fill_(steps)
        found.append(agent.update_to_data_ratio())
    assert found == pytest.approx([0.5, 1, 1, 0.25, 0.1])
    for agent.standing, wanted in ((0.7, 0.3), (0, 0.5)):
        assert agent.update_to_data_ratio() == pytest.approx(wanted)


@pytest.mark.parametrize(
    ("steps", "standing", "wanted"), [(0, 1, 2), (600, 1, 2), (6000, 1, 0.02), (6000, 0.5, 0.5)]
)
def test_a_gait_is_tracked_at_first_and_while_it_is_far_off(rope, steps, standing, wanted):
    agent = agent_on(make_mrfil, rope.episodes, full_effort_steps=600, tracking=2)
    agent.replay.added.fill_(steps)
    agent.standing = standing
    assert agent.tracking_weight() == pytest.approx(wanted)


def test_bc_holds_on_only_where_the_reward_is_the_experts(rope):
    agent, weights = agent_on(make_mrfil, rope.episodes, bc_hold=8), []
    for agent.standing in (1, 0.5, 0):
        weights.append(list(agent.cloning_targets(torch.zeros(1, 3)))[-1].weight)
    assert weights == [8, 1, 0]


def test_rollouts_start_more_often_where_demonstrations_are_sparse():
    seen = np.concatenate([np.linspace(0, 1, 900), np.linspace(2, 10, 101)])[:, None]
    demos = episodes_through(seen, actions=np.zeros_like)
    normaliser = normaliser_for(demos)
    drawn = Landmarks(Demos(demos, normaliser)).sample(5000)
    sparse = drawn > normaliser.obs(torch.tensor([1.5]))
    assert sparse.float().mean().item() == pytest.approx(1000 / 1900, abs=0.03)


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


@pytest.mark.parametrize(
    ("one_in", "directed", "wanted"),
    [(1, False, [0.16, 0.035]), (5, False, [0.16, 0.035]), (1, True, [0.008, 0])],
)
def test_a_gait_is_also_practised_from_openings_and_from_inside(one_in, directed, wanted):
    turn = np.arange(1001) * 0.3
    ring = np.column_stack([np.cos(turn), np.sin(turn), 0 * turn]).astype(np.float32)
    demos = load_demos([{"observations": ring, "actions": 4 + ring[:-1, :1]}], keep_one_in=one_in)
    agent = agent_on(make_mrfil, demos.episodes, directed=directed)
    seen = np.where(np.arange(1001)[:, None] < 25, 3 * ring, ring)  # The opening lies far out.
    agent.remember(episodes_through(seen, actions=lambda seen: seen[:, :1]))
    agent.starts.find_episode_starts()
    radius = torch.cat([agent.starts.sample() for _ in range(50)]).norm(dim=1) / 2**0.5
    shares = [(radius > 2).float().mean().item(), (radius < 0.7).float().mean().item()]
    assert shares == pytest.approx(wanted, abs=0.015)
