"""The replay buffer, the sampler, and the returns that are taken over its sequences."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import torch
from helpers import episodes_through

from mrfil_ray.agents.returns import lambda_returns, n_step
from mrfil_ray.data.batch import pick
from mrfil_ray.data.sampler import Sampler
from mrfil_ray.data.stores import RecordedStore, ReplayBuffer
from mrfil_ray.nets.arrays import load_arrays, to_arrays
from mrfil_ray.nets.normaliser import Normaliser

pytestmark = pytest.mark.usefixtures("seeded")
to_batch = Normaliser(1, -np.ones(1), np.ones(1)).batch


def counting(first, *lengths):
    """Episodes whose observations count up. Each starts where the last one ended."""
    edges = first + np.cumsum([0, *lengths])
    visited = (np.arange(a, b + 1.0)[:, None] for a, b in pairwise(edges))
    return episodes_through(*visited, actions=np.zeros_like)


def replay_of(steps, **columns):
    replay, steps = ReplayBuffer(100), replace(steps, **columns)
    replay.add(to_batch(steps), steps)
    return replay


@pytest.mark.parametrize("shape", [(), (0,), (6,), (2, 3)])
@pytest.mark.parametrize("width", [(), (0,), (4, 2)])
def test_picking_rows_equals_indexing(shape, width):
    column, rows = torch.randn(5, *width), torch.randint(5, shape)
    torch.testing.assert_close(pick(column, rows), column[rows], rtol=0, atol=0)


def test_the_buffer_keeps_the_newest_rows_and_is_restored_whole():
    replay, count = ReplayBuffer(10, saved=True), 0
    for size in (3, 4, 6, 25, 1):
        replay.add(to_batch(counting(count, size)))
        count += size
        load_arrays(restored := ReplayBuffer(10, saved=True), to_arrays(replay))
        replay = restored
        assert replay.newest(99).obs[:, 0].tolist() == list(range(max(count - 10, 0), count))


@pytest.mark.parametrize("store", [replay_of, lambda steps: RecordedStore(steps, to_batch)])
def test_sequences_stop_at_an_episodes_end_or_a_gap_though_observations_join_up(store):
    steps = counting(0, 3, 4).take(np.array([0, 1, 2, 3, 5, 6]))
    sequences = Sampler({store(steps): 1}).sequences(200, 3)
    obs = sequences.steps.obs[..., 0]
    assert set(obs[sequences.continues].tolist()) == {0, 1, 5}
    assert set(obs[:-1][~sequences.continues[:-1]].tolist()) == {2, 3, 6}


def test_every_batch_holds_each_stores_share_and_is_labelled_when_drawn():
    stores = {RecordedStore(counting(100, 9), to_batch): 1, replay_of(counting(0, 9)): 3}
    sampler = Sampler(stores | {ReplayBuffer(5): 0}, lambda it: it._replace(reward=-it.obs[:, 0]))
    batches = sampler.batches(7, 20)
    assert (batches.obs[..., 0] >= 100).sum(1).tolist() == [5] * 7
    assert batches.reward.equal(-batches.obs[..., 0])
    assert (sampler.sequences(20, 4).steps.obs[..., 0] >= 100).sum(1).tolist() == [5] * 4


def test_n_step_backups_bootstrap_at_a_time_out_and_not_at_a_fall():
    replay = replay_of(counting(0, 3, 2), terminals=np.arange(5) == 4, rewards=np.ones(5))
    backup = n_step(Sampler({replay: 1}).sequences(100, 3), gamma=0.5)
    columns = backup.obs[:, 0], backup.rewards, backup.discount, backup.next_obs[:, 0]
    assert torch.stack(columns, 1).unique(dim=0).tolist() == [
        [0, 1.75, 0.125, 3],
        [1, 1.5, 0.25, 3],
        [2, 1, 0.5, 3],
        [3, 1.5, 0, 5],
        [4, 1, 0, 5],
    ]


def test_lambda_returns_bootstrap_at_a_time_out_and_not_at_a_fall():
    replay = replay_of(counting(0, 2, 2), terminals=np.arange(4) == 3, rewards=np.arange(1.0, 5))
    sequences = Sampler({replay: 1}).sequences(50, 4)
    returns = lambda_returns(sequences, torch.full((4, 50), 10.0), gamma=0.5, td_lambda=0.9)
    found = dict(zip(sequences.steps.obs[0, :, 0].tolist(), returns[0].tolist(), strict=True))
    wanted = [1 + 0.5 * (1 + 0.9 * 7), 7, 3 + 0.5 * (1 + 0.9 * 4), 4]
    assert [found[i] for i in range(4)] == pytest.approx(wanted)
