"""Steps at which someone else acted: what is stored, shown, and credited to the policy."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import toy
from helpers import RIG, config_for, finish, mrfil, stored_rows, tiny

from mrfil_ray.data.episodes import Source
from mrfil_ray.envs import EnvRecipe
from mrfil_ray.errors import RunError
from mrfil_ray.runs.outcomes import EpisodeResult


def helped(dock, algo, **more):
    return tiny(algo, env=RIG, env_args={"helped": 3}, demos=dock, steps=200, **more)


def test_the_applied_action_is_stored_and_earns_the_policy_nothing(
    local_ray, dock, tmp_path, capfd
):
    seen = []
    config = config_for(tmp_path, **helped(dock, "sam-bc", eval_episodes=2))
    config.callbacks(on_episode_step=lambda episode, **_: seen.append(episode.get_actions(-1)))
    found, rows = finish(algo := config.build_algo()), stored_rows(tmp_path)
    moved = rows["next_observation"] - rows["observation"]
    np.testing.assert_allclose(moved, 0.1 * rows["action"], atol=1e-5)
    np.testing.assert_array_equal(seen, rows["action"])
    np.testing.assert_array_equal(rows["source"] == Source.INTERVENTION, rows["step"] >= 3)
    share = np.mean(rows["step"] >= 3)
    assert found["intervention_share"] == share
    assert pd.read_csv(tmp_path / "progress.csv")["intervention_share"].mean() == pytest.approx(
        share
    )

    assert (rows["outcome"] == 1).sum() == len(algo.run.history.results) > 3
    assert not any(result.success for result in algo.run.history.results)
    assert (found["success_rate"], found["final_return"], found["falls"]) == (0, 0, 0)
    output = mrfil(capfd, "evaluate", tmp_path, "--episodes", 2)[1]
    assert "success 0.00" in output and "2 had an intervention" in output


def test_ppo_gets_only_the_policys_own_steps(local_ray, dock, tmp_path):
    algo, fed = config_for(tmp_path, **helped(dock, "gail", eval_episodes=0)).build_algo(), []
    update = algo.learner_group.update

    def spy(episodes, **options):
        fed.extend(episode.get_observations()[:-1].copy() for episode in episodes)
        return update(episodes=episodes, **options)

    algo.learner_group.update = spy
    finish(algo)
    rows = stored_rows(tmp_path)
    np.testing.assert_array_equal(np.concatenate(fed), rows["observation"][rows["step"] < 3])


@pytest.mark.parametrize(("rewards", "credited"), [([1, 1, 1, 1], 2), ([-1, -1, -1, -1], -4)])
def test_help_never_raises_a_return(rewards, credited):
    assert EpisodeResult(4, sum(rewards), False, None).unaided(rewards, 2).total_reward == credited


@pytest.mark.parametrize("applied", [True, [1, 2, 3], [0, np.nan], "left"])
def test_an_intervention_that_is_no_action_is_named(applied):
    class Odd(gym.Wrapper):
        def step(self, action):
            return *self.env.step(action)[:4], {"intervene_action": applied}

    with EnvRecipe("odd", factory=lambda: Odd(toy.Dock())).make() as env:
        env.reset()
        with pytest.raises(RunError, match=r"intervene_action=.*2 finite numbers"):
            env.step(np.zeros(2))
