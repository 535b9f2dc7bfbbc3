"""Memory and chunks: the rows that are learned from are those that the policy sees and plays."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import (
    assert_same_arrays,
    episodes_through,
    spec_for,
    stored_rows,
    tiny,
    train,
    weights,
)
from spoiled import Reach, Servo, rig, shown

from mrfil_ray.data.decisions import Decisions
from mrfil_ray.data.episodes import Episodes
from mrfil_ray.data.record import episodes, gather
from mrfil_ray.data.sampler import Sampler
from mrfil_ray.data.stores import ReplayBuffer
from mrfil_ray.errors import UserError
from mrfil_ray.nets.actor import Actor
from mrfil_ray.nets.normaliser import Normaliser
from mrfil_ray.nets.policy import Policy
from mrfil_ray.policies.load import OnnxPolicy
from mrfil_ray.runs.export import export_policy
from mrfil_ray.runs.plan import prepare
from mrfil_ray.settings.features import FeatureSettings

pytestmark = pytest.mark.usefixtures("seeded")


class Hidden(Servo):
    """Its demonstrator damps the speed, which is not observed, and sways."""

    def expert(self):
        sway = self.np_random.normal(0, 0.02, 2)
        return np.clip(super().expert() - 0.3 * self.velocity + sway, -1, 1)


gym.register("HiddenSpeed-v0", Hidden, max_episode_steps=60)
HIDDEN = {"env": "HiddenSpeed-v0", "demos": shown(Hidden, 20)}


def counting(length, terminal):
    steps = episodes_through(np.arange(length + 1.0)[:, None], actions=lambda seen: seen + 10)
    ends = np.arange(length) == length - 1
    return replace(steps, terminals=ends & terminal, timeouts=ends & (not terminal))


def test_a_row_holds_the_step_before_and_the_actions_ahead():
    rows = Decisions(FeatureSettings(memory=True, chunk=3)).of(counting(4, terminal=True))
    assert rows.observations[:2].tolist() == [[0, 0, 0, 0], [1, 0, 10, 1]]
    assert rows.actions.tolist() == [[10, 11, 12], [11, 12, 13], [12, 13, 13], [13, 13, 13]]
    assert rows.next_observations[0].tolist() == [3, 2, 12, 1]
    assert rows.terminals.tolist() == [False, True, True, True]
    assert len(Decisions(FeatureSettings(chunk=3)).of(counting(4, terminal=False))) == 2


@pytest.mark.parametrize("chunk", [1, 2, 5])
@pytest.mark.parametrize("size", [1, 3, 50])
def test_rounds_of_any_size_give_the_same_rows(chunk, size):
    steps, settings = shown(Servo, 4).episodes, FeatureSettings(memory=True, chunk=chunk)
    decisions = Decisions(settings)
    parts = [decisions.add(steps.take(slice(i, i + size))) for i in range(0, len(steps), size)]
    assert_same_arrays(Episodes.concatenate(parts).arrays(), Decisions(settings).of(steps).arrays())
    assert not decisions.tails


def test_a_sequence_goes_from_chunk_to_chunk():
    rows = Decisions(FeatureSettings(chunk=3)).of(counting(40, terminal=False))
    replay = ReplayBuffer(100, stride=3)
    replay.add(Normaliser(1, np.zeros(1), np.ones(1), FeatureSettings(chunk=3)).batch(rows), rows)
    steps, continues = Sampler({replay: 1}).sequences(50, 4)
    joined = (steps.next_obs[:-1] == steps.obs[1:])[..., 0]
    assert joined.equal(continues[:-1]) and joined.any() and not joined.all()


@torch.no_grad()
@pytest.mark.parametrize("chunk", [1, 4])
def test_the_file_plays_what_the_actor_says_of_those_rows(chunk):
    settings = FeatureSettings(memory=True, chunk=chunk, relative_actions=[0, 1])
    env, decisions = rig(Servo), Decisions(settings)
    normaliser = Normaliser(5, env.env_spec.low, env.env_spec.high, settings)
    normaliser.fit(decisions.of(shown(Servo).episodes))
    actor = Actor(normaliser.obs_size, normaliser.action_size, [16], 0.0)
    file = OnnxPolicy(export_policy(Policy(normaliser, actor), spec_for(5)))
    rows = decisions.of(gather(episodes(env, file, 2, seed=0)).episodes)
    rows = rows.take((rows.time % chunk == 0) & ~rows.terminals)
    said = normaliser.env_action(
        actor.mode(normaliser.batch(rows).obs), normaliser.tensor(rows.observations)
    )
    np.testing.assert_allclose(said, rows.actions, atol=1e-5)


def test_memory_is_taken_only_where_the_speed_is_hidden():
    plan, _ = prepare(HIDDEN)
    assert plan.settings.memory and "remembers the last step" in plan.findings[-1].text
    gym.register("PlainReach-v0", Reach, max_episode_steps=60)
    assert not prepare({"env": "PlainReach-v0", "demos": shown(Reach, 20)})[0].settings.memory


def test_without_memory_the_file_has_no_state(local_ray, tmp_path):
    for memory, inputs in ((None, ["state"]), (False, [])):
        train(out := tmp_path / str(memory), **tiny("bc", memory=memory, eval_episodes=0), **HIDDEN)
        assert list(OnnxPolicy(out / "policy.onnx").others) == inputs


@pytest.mark.parametrize("algo", ["mrfil", "sam-bc"])
def test_a_run_with_chunks_resumes_as_if_never_stopped(algo, local_ray, tmp_path):
    given = tiny(algo, chunk=4, eval_episodes=0, learn_between_episodes=False, **HIDDEN)
    train(whole := tmp_path / "whole", steps=100, **given)
    wanted = weights(whole)
    for checkpoint in (whole / "checkpoints").iterdir():
        checkpoint.unlink()
    train(whole, algo=algo, resume=True)
    assert len(stored_rows(whole)) == 100
    assert_same_arrays(weights(whole), wanted)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"algo": "gail", "memory": True}, "memory and chunk are for mrfil, bc"),
        ({"memory": False, "chunk": 4}, "memory=false"),
        ({"chunk": 64}, "well over a chunk long"),
        ({"memory": True, "keep_one_in": 2}, "unthinned"),
    ],
)
def test_memory_that_cannot_be_is_refused(given, message):
    with pytest.raises(UserError, match=message):
        prepare(HIDDEN | given)
