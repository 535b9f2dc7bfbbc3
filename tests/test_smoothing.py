"""Smoothing recovers known states from noisy observations, and MRFIL learns on those."""

import numpy as np
import pytest
import torch
from helpers import agent_on, episodes_through

from mrfil_ray.agents.mrfil.agent import make_mrfil
from mrfil_ray.agents.mrfil.smoothing import Smoother
from mrfil_ray.data import load_demos
from mrfil_ray.data.noise import white_noise
from mrfil_ray.errors import UserError
from mrfil_ray.runs.plan import prepare
from mrfil_ray.tasks import task_demos

NOISE = [0.2, 2.0, 0.0, 0.0]


def swings(lengths, seed):
    """True and observed steps of a pendulum, with an exact column and a constant one."""
    rng, true, seen = np.random.default_rng(seed), [], []
    for length in lengths:
        turn = rng.uniform(0, 7) + 0.1 * np.arange(length + 1)
        columns = [np.sin(turn), 10 * np.cos(turn), rng.normal(size=len(turn)), 0 * turn + 3]
        true.append(np.column_stack(columns).astype(np.float32))
        seen.append((true[-1] + rng.normal(0, NOISE, true[-1].shape)).astype(np.float32))
    return [episodes_through(*parts, actions=lambda seen: seen[:, :1]) for parts in (true, seen)]


def test_smoothing_recovers_states_and_their_changes_and_leaves_exact_columns():
    smoother = Smoother(NOISE, swings([300] * 4, 0)[1])
    true, seen = swings([1, 2, 5, 400, 90], 1)
    found = smoother.rounds(seen, 50)
    error = found.observations - true.observations
    assert (error.std(0)[:2] < 0.5 * np.array(NOISE[:2])).all()
    assert np.abs(error[:, 2:]).max() < 1e-4
    change_error = found.next_observations - true.next_observations - error
    assert change_error[:, 0].std() < 0.25 * NOISE[0] * 2**0.5


def test_episodes_are_smoothed_apart_and_rounds_alike_however_they_are_handed_over():
    smoother = Smoother(NOISE, swings([300] * 4, 0)[1])
    seen = swings([20, 80], 1)[1]
    whole = smoother.rounds(seen, 50)
    for part in (slice(20), slice(50, 100)):
        alone = smoother.rounds(seen.take(part), 50)
        np.testing.assert_allclose(alone.observations, whole.observations[part], atol=1e-6)
    assert np.flatnonzero(~whole.follows()).tolist() == [19, 49]


@pytest.mark.parametrize("task", ["hopper", "walker2d", "halfcheetah-fast", "ant-fast", "reacher"])
def test_no_noise_is_found_in_clean_movements_however_fast(task):
    assert white_noise(load_demos(task_demos({"task": task})).episodes) is None


def test_each_columns_noise_is_estimated_from_the_recording_alone():
    plan = prepare({"task": "hopper", "state_noise": 0.2})[0]
    unaware = prepare({"task": "hopper", "demos": task_demos(plan.settings.model_dump())})[0]
    assert unaware.recipe.noise is None
    assert unaware.settings.sensor_noise == pytest.approx(plan.recipe.noise, rel=0.25)


def test_mrfil_models_smoothed_states_and_shows_its_actor_the_noise(seeded):
    plan, demos = prepare({"task": "walker2d", "state_noise": 0.2})
    agent = agent_on(make_mrfil, demos.episodes, -1, 1, sensor_noise=plan.settings.sensor_noise)
    agent.remember(demos.episodes.take(slice(300)))
    noise = np.array(plan.settings.sensor_noise) * agent.normaliser.gain.numpy()
    for batch in (agent.demos.sample(3000), agent.replay.newest(300)):
        change = batch.next_obs - batch.obs
        assert change[:, 0].abs().median() < 0.6 * noise[0]  # Raw: over 0.95.
    np.testing.assert_allclose(agent.observed(torch.zeros(4000, 17)).std(0), noise, rtol=0.1)


@pytest.mark.parametrize("given", [{"task": "ant"}, {"algo": "mrfil-paper"}, {"sensor_noise": []}])
def test_smoothing_is_off_for_thinned_demonstrations_for_the_paper_and_if_asked(given):
    assert not prepare({"task": "hopper", "state_noise": 0.2} | given)[0].settings.sensor_noise


@pytest.mark.parametrize(
    ("given", "cause"),
    [({"sensor_noise": [0.1]}, "one per column: 11"), ({"keep_one_in": 2}, "unthinned")],
)
def test_sensor_noise_that_cannot_be_used_is_refused(given, cause):
    with pytest.raises(UserError, match=cause):
        prepare({"task": "hopper", "sensor_noise": [0.1] * 11} | given)
