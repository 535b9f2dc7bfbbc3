"""Each reward, on data where it is known what should be paid."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import (
    ROPE,
    agent_on,
    episodes_through,
    normaliser_for,
    tiny,
    train,
)

from mrfil_ray.agents.methods import resolve
from mrfil_ray.agents.mrfil.agent import make_mrfil
from mrfil_ray.data import load_demos
from mrfil_ray.data.batch import Batch
from mrfil_ray.data.stores import ReplayBuffer
from mrfil_ray.errors import UserError
from mrfil_ray.rewards.discriminator import DiscriminatorReward
from mrfil_ray.rewards.ensemble import BLOCKS, EnsembleReward, held_out_blocks
from mrfil_ray.rewards.kernel import KernelReward
from mrfil_ray.rewards.reward import with_finish
from mrfil_ray.runs.folder import RunFolder
from mrfil_ray.runs.journal import read_rows
from mrfil_ray.runs.plan import prepare
from mrfil_ray.tasks import task_demos

pytestmark = pytest.mark.usefixtures("seeded")


def fitted(kind, demos, low=-1, high=1, **settings):
    reward = kind(resolve(settings), normaliser_for(demos, low, high), demos)
    reward.fit()
    return reward


def replay_of(batch):
    replay = ReplayBuffer(len(batch.obs))
    replay.add(batch)
    return replay


def on_a_circle(**settings):
    """A gait that goes round, with a third column that nobody can predict."""
    turn, noise = np.arange(2001) * 0.3, np.random.default_rng(0).normal(size=2001)
    seen = np.column_stack([np.cos(turn), np.sin(turn), noise])
    demos = episodes_through(seen, actions=lambda seen: seen[:, :1])
    reward = fitted(EnsembleReward, demos, ensemble_updates=400, **settings)
    return reward, reward.normaliser.batch(demos)


def test_the_ensemble_pays_on_unseen_expert_data_and_not_for_random_actions():
    demos = load_demos(task_demos({"task": "halfcheetah"}))
    reward = fitted(EnsembleReward, demos.first(3).episodes, algo="mrfil-paper")
    unseen = reward.normaliser.batch(demos.episodes.take(slice(3000, None)))
    assert reward(unseen).mean() > 0.85
    assert reward(unseen._replace(action=2 * torch.rand_like(unseen.action) - 1)).mean() < 0.05
    predictions = reward.predictions(unseen.obs, unseen.action)
    torch.testing.assert_close(reward.variance(unseen), predictions.var(0).mean(1))

    reward.settings = resolve({"threshold": 0.25})
    reward.set_threshold()
    graded = reward.of_variance(torch.tensor([0, 0.25, 2.5]))
    assert graded.tolist() == pytest.approx([1, 0.5, 1 / (1 + 10**0.7)], abs=1e-4)


def test_thirty_percent_is_held_out():
    assert held_out_blocks(0.3).sum() == 0.3 * BLOCKS


def test_discord_lowers_the_reward_for_standing_in_the_middle_of_a_gait():
    found = []
    for discord in (0, 0.01):
        reward, batch = on_a_circle(ensemble_discord=discord)
        found.append(reward(batch._replace(obs=0.1 * batch.obs, action=0.1 * batch.action)).mean())
    assert found[1] < 0.75 * found[0]


def test_balanced_columns_add_alike_to_the_variance():
    reward, batch = on_a_circle()
    shares = reward.predictions(batch.obs, batch.action).var(0).mean(0)
    assert (shares / shares.sum()).tolist() == pytest.approx([1 / 3] * 3, abs=0.04)


def test_standing_tells_the_expert_from_others_whatever_the_threshold():
    reward, expert = on_a_circle(threshold=1e6)
    other = expert._replace(action=-expert.action)
    assert reward.standing(expert) > 0.9 > 0.3 > reward.standing(other)
    assert reward(other).mean().item() == pytest.approx(1, abs=0.01)


def test_finishing_is_worth_the_absorbing_reward_from_the_next_step_on():
    obs = torch.zeros(3, 1)
    batch = Batch(obs, obs, obs, terminal=torch.tensor([0, 0.5, 1]), reward=torch.ones(3))
    assert with_finish(batch, torch.tensor(2.0), 0.75).reward.tolist() == [1, 4, 7]


@pytest.mark.parametrize("termination", ["success", "failure"])
def test_the_absorbing_state_pays_only_if_the_expert_goes_there(rope, termination):
    given = {"algo": "sam", "absorbing": True, "termination": termination}
    reward = fitted(DiscriminatorReward, rope.episodes, 2, 6, **given)
    learner = reward.normaliser.batch(rope.episodes.take(slice(128)))
    learner.terminal[:2] = float(termination == "failure")
    reward.update(replay_of(learner), 600)
    ending = reward.relabel_with_finish(learner._replace(terminal=torch.ones(128)), 0.97)
    forever = ending.reward.mean() * 0.03
    assert forever > 1.5 if termination == "success" else forever < 0.2


def test_an_explicit_setting_is_kept_or_refused(dock):
    given = {"algo": "sam", "env": "toy:Dock-v0", "demos": dock, "termination": "success"}
    assert prepare(given)[0].settings.absorbing
    assert not prepare(given | {"absorbing": False})[0].settings.absorbing
    given["demos"] = replace(dock, actions=dock.actions[:, :0])
    assert prepare(given)[0].settings.observations_only
    with pytest.raises(UserError, match="has no actions"):
        prepare(given | {"observations_only": False})


def test_the_kernel_pays_on_the_experts_states_and_not_for_going_where_nobody_has(rope):
    reward = fitted(KernelReward, rope.episodes, 2, 6, algo="mobile")
    expert = reward.demos.sample(500)
    visited, far = (expert._replace(next_obs=expert.next_obs + by) for by in (3, -12))
    reward.update(replay_of(visited), 500)
    assert reward(expert).mean() == pytest.approx(1.1, abs=0.05)
    assert reward(visited).mean() == pytest.approx(0.1, abs=0.05)
    assert reward(far).mean() < 0.3


def test_mrfils_adversarial_reward_is_learned_and_relabels_real_steps(rope):
    given = {"reward": "adversarial", "updates_per_step": 0.01, "model_updates_per_step": 0.01}
    agent = agent_on(make_mrfil, rope.episodes, **given)
    strayed = np.full_like(rope.actions, 6)
    agent.remember(replace(rope.episodes, actions=strayed, rewards=np.full(len(rope), 9.0)))
    undecided = np.log(2)
    assert agent.learn(400)["reward"] + 0.1 < undecided
    assert undecided < agent.reward(agent.demos.sample(200)).mean()


def test_a_reward_in_a_file_of_its_own_is_learned_from(rope, tmp_path, local_ray):
    given = {"reward": "upward:Upward", "tau": 0, "actor_lr": 0.01, "full_effort_steps": 0}
    train(tmp_path, **tiny(env=ROPE, demos=rope, steps=150, eval_episodes=0, gamma=0.1, **given))
    folder = RunFolder(tmp_path)
    actions = read_rows(folder.transitions, folder.plan())["action"]
    assert actions[:50].mean() < 4.7 and actions[100:].mean() > 5.7


@pytest.mark.parametrize(
    ("name", "cause"),
    [("gradd", "choose from graded"), ("upward:Down", "Cannot load"), ("toy:Dock", "subclass")],
)
def test_a_reward_that_cannot_be_used_is_refused(rope, name, cause):
    with pytest.raises(UserError, match=cause):
        prepare({"env": ROPE, "demos": rope, "reward": name})
