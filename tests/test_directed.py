"""Tasks that lead somewhere: mixed demonstrations, progress, tracking, and ways round."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import episodes_through
from spoiled import Gate, Reach, shown

from mrfil_ray.agents.bc.agent import BC
from mrfil_ray.agents.feature_choice import choose_features
from mrfil_ray.agents.forks import other_way
from mrfil_ray.agents.methods import resolve
from mrfil_ray.agents.mrfil.agent import make_mrfil
from mrfil_ray.agents.mrfil.tracking import Tracker
from mrfil_ray.agents.relations import find_relations
from mrfil_ray.agents.returns import blamed
from mrfil_ray.data.batch import Batch
from mrfil_ray.data.decisions import Decisions
from mrfil_ray.data.episodes import Outcome, Source
from mrfil_ray.data.sampler import Sequences
from mrfil_ray.nets.actor import Actor
from mrfil_ray.nets.mixing import Demos, warping_path
from mrfil_ray.nets.normaliser import Normaliser
from mrfil_ray.rewards.progress import Progress
from mrfil_ray.settings.features import FeatureSettings

pytestmark = pytest.mark.usefixtures("seeded")
BOUNDS = -np.ones(2), np.ones(2)
QUICK = {"hidden": [32, 32], "bc_updates": 300, "bc_optimiser": "adam", "bc_lr": 0.01}
QUICK_MRFIL = QUICK | {"model_hidden": [32, 32], "model_updates": 150, "mbsr_updates": 0}
QUICK_MRFIL |= {"ensemble_hidden": [16], "ensemble_updates": 20, "branches": 18, "batch_size": 16}
QUICK_MRFIL |= {"model_horizon": 4, "actor_lr": 3e-3, "policy_averaging": 0.2}


def normalised(demos, **given):
    settings = FeatureSettings(directed=True, **given)
    normaliser = Normaliser(demos.observations.shape[1], *BOUNDS, settings)
    normaliser.fit(demos)
    return normaliser


def trained(kind, demos, **given):
    settings = resolve({"directed": True, "bc_weight_decay": 0.05, **given})
    normaliser = normalised(demos := Decisions(settings).of_demos(demos))
    agent = kind(settings, normaliser, Actor(normaliser.obs_size, 2, [32, 32], 0.0), demos)
    if kind is make_mrfil:
        agent.ensemble.fit()
    for phase in agent.phases().values():
        phase(lambda share: None)
    return agent


@torch.no_grad()
def action_at(agent, *observation):
    return agent.exported_actor.mode(agent.normaliser.obs(torch.tensor([observation])))[0].numpy()


def paths(*positions):
    """Of a point that moves by a tenth of its action."""
    steps = episodes_through(*positions, actions=lambda seen: 0 * seen)
    return replace(steps, actions=10 * (steps.next_observations - steps.observations))


ALONG = np.linspace(0, 1, 21)


def lane(y):
    return np.c_[ALONG, y + 0 * ALONG]


def round_a_post(side, rng):
    return np.c_[ALONG, rng.normal(0, 0.01) + side * rng.uniform(0.27, 0.3) * np.sin(np.pi * ALONG)]


def test_time_warping_matches_a_pause_to_one_row():
    one, other = torch.tensor([[0.0], [1], [1], [1], [2]]), torch.tensor([[0.0], [1], [2]])
    assert warping_path(one, other).tolist() == [[0, 0], [1, 1], [2, 1], [3, 1], [4, 2]]


def test_mixed_rows_are_new_and_keep_a_linear_law():
    demos = shown(Reach, 4, manner=lambda action, t: action).episodes
    demos = replace(demos, actions=0.1 * (demos.observations[:, 2:4] - demos.observations[:, :2]))
    normaliser = normalised(demos)
    mixed = Demos(demos, normaliser).sample(500)
    raw = (mixed.obs / normaliser.gain + normaliser.mean)[:, :4]
    np.testing.assert_allclose(mixed.action, 0.1 * (raw[:, 2:] - raw[:, :2]), atol=1e-5)
    assert len(raw[:, 2].round(decimals=3).unique()) > 200


def test_rows_are_the_same_whether_converted_once_or_at_each_draw(monkeypatch):
    demos, rows = paths(lane(0), lane(0.1)), torch.tensor([3, 0, 3, 1000])
    store = Demos(demos, normalised(demos))
    kept = store.at(rows)
    monkeypatch.setattr("mrfil_ray.nets.mixing.MOST_KEPT", 0)
    torch.testing.assert_close(store.at(rows), kept)


def test_a_pause_is_seldom_drawn_and_a_shared_wait_is():
    paused = np.insert(lane(0.1), [10] * 20, lane(0.1)[10], axis=0)
    demos = paths(lane(0), paused, lane(0.2))
    store = Demos(demos, normalised(demos))
    still = torch.tensor(np.abs(demos.actions).sum(1) == 0)
    assert still.float().mean() == 0.25 and store.alignment.pace[still].sum() < 2
    waiting = shown(Gate, 6).episodes
    pace = Demos(waiting, normalised(waiting)).alignment.pace
    assert pace[np.abs(waiting.actions).sum(1) == 0].mean() > 0.5


def test_parking_and_going_back_earn_little():
    demos = paths(lane(0), lane(0.1), lane(0.2))
    progress = Progress(normaliser := normalised(demos))
    progress.fit(demos)
    step = normaliser.batch(demos.take(slice(5, 6)))
    ahead, parked, back = (
        float(progress(step._replace(next_obs=step.obs.lerp(step.next_obs, share))))
        for share in (1, 0, -1)
    )
    assert ahead > 0.85 and parked < 0.25 and back < 0.02


def test_the_reference_is_the_demonstration_for_a_new_place():
    demos = paths(lane(0), lane(0.1), lane(0.2))
    normaliser = normalised(demos)
    start = normaliser.obs(torch.tensor([[0.25, 0.26], [0.95, 0.05]]))
    wanted, _ = Tracker(Demos(demos, normaliser)).references(start, 6)
    wanted = wanted / normaliser.gain + normaliser.mean
    np.testing.assert_allclose(wanted[:, 0, 0], 0.3 + 0.05 * np.arange(6), atol=0.02)
    np.testing.assert_allclose(wanted[:, 1, 0], [1, 1.05, 1.1, 1.15, 1.15, 1.15], atol=0.02)
    np.testing.assert_allclose(wanted[..., 1], [[0.26, 0.05]] * 6, atol=0.01)


def random_steps(count, y=0.1):
    rng = np.random.default_rng(0)
    starts = rng.uniform([0, -y], [1, y], (count, 1, 2))
    moved = starts + rng.uniform(-0.1, 0.1, starts.shape)
    steps = paths(*np.concatenate([starts, moved], 1))
    return replace(steps, source=np.full(count, Source.LEARNER))


def test_tracking_teaches_the_way_back_that_no_demonstration_shows():
    # All keep to one line, at various speeds. Only the first row shows that y is no constant.
    lines = [np.c_[np.linspace(0, 1, n), np.zeros(n)] for n in (19, 21, 23)]
    for line in lines:
        line[0, 1] = -0.05
    back = {}
    for tracking in (0, 2.5):
        agent = trained(make_mrfil, paths(*lines), **QUICK_MRFIL, tracking=tracking, bc_hold=0)
        agent.remember(random_steps(1000))
        agent.update_model(200)
        agent.starts.find_episode_starts()
        agent.make_updates(100)
        back[tracking] = -action_at(agent, 0.6, 0.04)[1]
    assert back[2.5] > 0.1 and back[2.5] > 2 * back[0]


def test_a_told_crash_earns_no_finish_and_a_told_success_all_of_it():
    agent = trained(make_mrfil, paths(lane(0), lane(0.1)), **QUICK_MRFIL, termination="success")
    outcomes = torch.tensor([Outcome.FAILURE, Outcome.SUCCESS, Outcome.UNKNOWN]).float()
    ends = Batch(*torch.ones(4, 3), reward=torch.full((3,), 0.1), outcome=outcomes)
    ever = agent.settings.gamma / (1 - agent.settings.gamma)
    np.testing.assert_allclose(agent.with_finish(ends).reward, 0.1 + ever * np.r_[0, 1, 0.4], 1e-5)


def test_of_two_ways_round_the_clone_takes_one():
    rng = np.random.default_rng(0)
    demos = paths(*(round_a_post(side, rng) for side in (1, -1, 1, -1, 1, -1)))
    left_out = choose_features(FeatureSettings(), demos, *BOUNDS)["left_out_episodes"]
    assert left_out == [1, 3, 5]

    def nearest_miss(agent):
        misses = []
        for y in np.linspace(-0.02, 0.02, 21):
            at = np.array([0, y], np.float32)
            for _ in range(10):
                at += 0.1 * action_at(agent, *at)
            misses.append(abs(at[1]))
        return min(misses)

    assert nearest_miss(trained(BC, demos, algo="bc", **QUICK)) < 0.1
    assert nearest_miss(trained(BC, demos, algo="bc", **QUICK, left_out_episodes=left_out)) > 0.2


def test_ways_that_the_start_explains_are_both_kept():
    rng = np.random.default_rng(0)
    sides = (1, -1, 1, -1, 1, -1)
    assert (
        other_way(paths(*(round_a_post(side, rng) + np.r_[0, 0.1 * side] for side in sides))) == []
    )


def test_ways_that_end_apart_are_both_kept():
    """As when a signal in mid-episode says where to go."""
    turns = [np.c_[ALONG, side * np.maximum(ALONG - 0.6, 0)] for side in (1, -1, 1, -1, 1, -1)]
    assert other_way(paths(*turns)) == []


def test_a_carried_object_is_related_to_the_hand_across_frames():
    rng, seen = np.random.default_rng(0), []
    camera = 1000 * np.linalg.qr(rng.normal(size=(3, 3)))[0]
    for thing, goal in rng.uniform(-1, 1, (6, 2, 3)):
        hand = np.r_[np.linspace([0, 0, 1], thing, 20), np.linspace(thing, goal, 20)[1:]]
        seen.append(np.c_[hand, np.r_[[thing] * 20, hand[20:]] @ camera + 300])
    demos = episodes_through(*seen, actions=lambda seen: 0 * seen[:, :2])
    relations = find_relations(demos, [], [])
    assert [column for column, _ in relations] == [3, 4, 5]
    weights = [[weight for _, weight in terms] for _, terms in relations]
    np.testing.assert_allclose(weights, camera.T, atol=0.1)
    features = normalised(demos, relations=relations).features(torch.tensor(demos.observations))
    np.testing.assert_allclose(features[demos.time >= 19, -3:], 300, atol=0.2)
    assert find_relations(demos, [(0, 3), (1, 4), (2, 5)], []) == []


def test_a_quaternion_reads_the_same_with_either_sign():
    turns = [np.linspace(start, 0, 12)[:, None] / 2 for start in (1, -1.2, 0.7)]
    seen = [-np.hstack([5 + a, np.cos(a), 0 * a, 0 * a, np.sin(a)]) for a in turns]
    demos = episodes_through(*seen, actions=lambda seen: seen[:, 3:])
    assert choose_features(FeatureSettings(), demos, *BOUNDS)["quaternions"] == [1]
    normaliser, rows = normalised(demos, quaternions=[1]), torch.tensor(demos.observations)
    assert normaliser.obs(rows).equal(normaliser.obs(rows * torch.tensor([1, -1, -1, -1, -1])))


def test_corrections_are_copied_and_what_led_to_them_fails():
    agent = trained(make_mrfil, paths(lane(0), lane(0.1), lane(0.2)), **QUICK_MRFIL, tracking=0)
    helped = paths(*[np.c_[0.5 + 0 * ALONG, 0.6 - 0.2 * ALONG]] * 4)
    helped = replace(helped, actions=0 * helped.actions + np.float32([-0.5, -0.5]))
    assert action_at(agent, 0.5, 0.5)[0] > 0
    agent.remember(replace(helped, source=np.full(len(helped), Source.INTERVENTION)))
    agent.settings = agent.settings.model_copy(update={"supervised_target": "demos"})
    agent.make_updates(60)
    np.testing.assert_allclose(action_at(agent, 0.5, 0.5), [-0.5, -0.5], atol=0.15)

    steps = Batch(
        *torch.zeros(4, 4, 1), torch.ones(4, 1), corrected=torch.tensor([[0, 0, 1, 1.0]]).T
    )
    steps = blamed(Sequences(steps, torch.tensor([[True, True, True, False]]).T)).steps
    assert (steps.reward.flatten().tolist(), steps.terminal.flatten().tolist()) == (
        [1, 0, 1, 1],
        [0, 1, 0, 0],
    )


def test_the_task_reward_takes_the_policy_past_its_demonstrator():
    """The demonstrator moves at about half speed, and speed is what pays."""
    lines = [np.c_[np.linspace(0, 1, n), 0.05 * np.sin(np.arange(n))] for n in (18, 21, 26)]
    demos, speeds = paths(*lines), {}
    for weight in (0, 1):
        agent = trained(make_mrfil, demos, **QUICK_MRFIL, task_reward=weight)
        steps = random_steps(1000, y=0.3)
        steps = replace(steps, task_rewards=5 * steps.actions[:, 0] if weight else None)
        agent.remember(steps)
        if weight:
            agent.begin_round(2)
            assert agent.weights[0] == 1 and agent.weights[1] < 1e-5
            agent.predicted_reward.experience.fill_(20_000)
        agent.begin_round(400)
        agent.make_updates(80)
        speeds[weight] = action_at(agent, 0.5, 0.0)[0]
    assert speeds[0] < 0.65 and speeds[1] > 0.8
