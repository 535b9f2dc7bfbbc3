"""An episode that has left the demonstrations for good is cut, and still counts as evidence."""

import gymnasium as gym
import numpy as np
import pytest
from helpers import config_for, finish, stored_rows, tiny

pytestmark = pytest.mark.usefixtures("local_ray")


class Wheel(gym.Env):
    """It goes round whatever is done. From step `slips` it lies far aside, at a cost.

    Its third column is a goal that no demonstration had.
    """

    observation_space, action_space = gym.spaces.Box(-99, 99, (3,)), gym.spaces.Box(-1, 1, (1,))

    def __init__(self, slips):
        self.slips = slips

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return np.float32([1, 0, 9]), {}

    def step(self, action):
        self.time += 1
        turn, aside = 0.7 * self.time, self.time > self.slips
        seen = np.float32([np.cos(turn) + 5 * aside, np.sin(turn), 9])
        return seen, -2.0 if aside else -1.0, False, False, {}


@pytest.mark.parametrize(
    ("slips", "more", "ends"),
    [(20, {}, [100, 200]), (20, {"give_up_steps": 0}, []), (10**6, {}, [])],
)
def test_a_lost_episode_is_cut_and_taken_to_go_on_as_it_was(slips, more, ends, tmp_path):
    turn = 0.7 * np.arange(301)
    shown = [np.column_stack([np.cos(turn), np.sin(turn), 0 * turn + goal]) for goal in (0, 1)]
    given = tiny(env=lambda: Wheel(slips), steps=250, max_episode_steps=300, eval_episodes=0)
    given |= {"demos": [{"observations": seen, "actions": seen[1:, :1]} for seen in shown]}
    algo = config_for(tmp_path, trust_demos=True, **given, **more).build_algo()
    finish(algo)
    assert np.flatnonzero(stored_rows(tmp_path)["timeout"]).tolist() == ends
    returns = [result.total_reward for result in algo.run.history.results]
    assert returns == [-20 - 2 * 280] * len(ends)
