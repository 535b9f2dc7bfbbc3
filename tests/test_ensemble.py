"""What the default adds to the paper's ensemble, on data with known gaps."""

import numpy as np
import pytest

from mrfil_ray.agents.ensemble import EnsembleReward
from mrfil_ray.agents.methods import resolve
from mrfil_ray.agents.replay import Steps
from mrfil_ray.agents.units import Units

pytestmark = pytest.mark.usefixtures("seeded")


def on_a_circle(**settings):
    """A gait that goes round, with a third column that nobody can predict."""
    turn, noise = np.arange(2001) * 0.3, np.random.default_rng(0).normal(size=2001)
    seen = np.column_stack([np.cos(turn), np.sin(turn), noise])
    steps = Steps(seen[:-1], seen[:-1, :1], seen[1:], *np.zeros((2, 2000), bool))
    units = Units(3, -np.ones(1), np.ones(1))
    units.fit(steps)
    reward = EnsembleReward(resolve({"ensemble_updates": 400, **settings}), units)
    reward.fit(steps)
    reward.set_threshold()
    return reward, *units.batch(steps)[:2]


def test_discord_lowers_the_pay_for_standing_in_the_middle_of_a_gait():
    found = []
    for discord in (0, 0.01):
        reward, s, a = on_a_circle(ensemble_discord=discord)
        found.append(reward(0.1 * s, 0.1 * a).mean())
    assert found[1] < 0.75 * found[0]


def test_balanced_columns_add_alike_to_the_variance():
    reward, s, a = on_a_circle()
    shares = reward.predictions(s, a).var(0).mean(0)
    assert (shares / shares.sum()).tolist() == pytest.approx([1 / 3] * 3, abs=0.04)


@pytest.mark.parametrize("settings", [{"threshold": 1e6}, {"reward": "constant"}])
def test_standing_tells_the_expert_from_others_whatever_the_reward(settings):
    reward, s, a = on_a_circle(**settings)
    assert reward.standing(s, a) > 0.9 > 0.3 > reward.standing(s, -a)
    assert reward(s, a).mean().item() == pytest.approx(reward(s, -a).mean().item(), abs=0.01)
