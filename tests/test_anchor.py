"""What holds a gait's policy: its own past while it does not fall, and the demonstrated opening."""

import numpy as np
import pytest
import torch
from helpers import agent_on, episodes_through

from mrfil_ray.agents.mrfil.agent import make_mrfil
from mrfil_ray.agents.mrfil.anchor import Anchor
from mrfil_ray.data.batch import Batch
from mrfil_ray.data.stores import ReplayBuffer
from mrfil_ray.nets.actor import Actor

pytestmark = pytest.mark.usefixtures("seeded")


def replay_of(count, spread=1.0, **steps_ago):
    """Its second column never varies. `steps_ago` dates the one row in which a column is off."""
    obs = torch.zeros(count, 2)
    obs[:, 0] = spread * (-1) ** torch.arange(count)
    none = torch.zeros(count)
    columns = {"terminal": none.clone(), "corrected": none.clone(), "outcome": none - 1}
    for name, ago in steps_ago.items():
        columns[name][-1 - ago] += 1
    (replay := ReplayBuffer(count)).add(Batch(obs, obs[:, :1], obs, **columns))
    return replay


@pytest.mark.parametrize(
    ("own_steps", "standing", "seen", "trust"),
    [
        (6000, 1.0, {}, 0.75),
        (6000, 1.0, {"terminal": 3000}, 0.75),
        (6000, 1.0, {"terminal": 1500}, 0.75 / 8),
        (6000, 1.0, {"corrected": 1500}, 0.75 / 8),
        (6000, 1.0, {"outcome": 1500}, 0.75 / 8),
        (6000, 0.5, {}, 0.75 / 8),
        (6000, 1.0, {"spread": 0.35}, 0.75 / 8),
        (6000, 1.0, {"spread": 0.0}, 0),
        (6000, 1.0, {"terminal": 0}, 0),
        (50, 1.0, {}, 0),
    ],
)
def test_the_anchor_lags_only_behind_a_policy_that_has_proved_itself(
    own_steps, standing, seen, trust
):
    old, new = (Actor(2, 1, [4], 0.0) for _ in range(2))
    anchor, replay = Anchor(new), replay_of(6000, **seen)
    anchor.follow(old, replay, standing, 1)
    anchor.steps.fill_(own_steps - 50)
    anchor.follow(new, replay, standing, 50)
    assert anchor.trust == pytest.approx(trust)
    wanted = [
        torch.lerp(one, other, 50 / (50 + 3000 * trust))
        for one, other in zip(old.parameters(), new.parameters(), strict=True)
    ]
    torch.testing.assert_close(list(anchor.actor.parameters()), wanted)


def test_the_supervised_term_teaches_the_opening_and_holds_to_the_anchor():
    """The demonstrator pushes for ten steps. The anchor, an untrained actor, acts about 0."""
    shown = episodes_through(np.linspace(0, 1, 401)[:, None], actions=lambda o: o < 0.0249)
    start, later = torch.tensor([[-1.7]]), torch.tensor([[1.0]]).repeat(8, 1)

    def taught(trust, **settings):
        agent = agent_on(make_mrfil, shown, 0, 1, bc_hold=0, anchor_hold=8, **settings)
        agent.anchor.trust = trust
        agent.settings = agent.settings.model_copy(update={"supervised_target": "demos"})
        optimiser = torch.optim.Adam(agent.actor.parameters(), 3e-3)
        for _ in range(60):
            optimiser.zero_grad()
            agent.actor_penalty(later)[0].backward()
            optimiser.step()
        return [agent.actor.mode(obs)[0].item() for obs in (start, later)]

    assert max(taught(0)) < -0.1
    opening, held = taught(1, opening_hold=1)
    assert opening > 0.4 and abs(held) < 0.3
