"""What every method promises: exact steps, no peeking at reward, resume and export."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from helpers import ROPE, assert_same_arrays, config_for, finish, tiny, train, weights

from mrfil_ray.agents.methods import METHODS
from mrfil_ray.runs.folder import RunFolder
from mrfil_ray.runs.journal import read_rows

pytestmark = pytest.mark.usefixtures("local_ray")
ACTOR = "actor.net.weights.0"


def settings_for(algo, demos, **more):
    own = {"dagger": {"expert": "toy:walk"}, "bc": {"steps": 0}}.get(algo, {})
    return tiny(algo, env=ROPE, demos=demos, **{"steps": 173, "eval_episodes": 1, **more, **own})


@pytest.mark.parametrize(
    ("algo", "more"), [*((algo, {}) for algo in METHODS), ("mrfil", {"sensor_noise": [0.01] * 3})]
)
def test_contract(algo, more, rope, tmp_path):
    ledger, out = tmp_path / "ledger", tmp_path / "run"
    settings = settings_for(algo, rope, env_args={"ledger": str(ledger)}, checkpoint_seconds=0)
    settings |= more
    first = config_for(out, **settings).build_algo()
    summary = finish(first)

    # The steps reported are those that the environment saw, and one was open at a time.
    events = ledger.read_text()
    assert summary["env_steps"] == settings["steps"]
    assert events.count("s") == summary["env_steps"] + summary["eval_steps"]
    assert summary["eval_steps"] <= first.plan.most_evaluation_steps()
    assert events.replace("s", "") == "oc" * events.count("o")
    rows = read_rows(out / "transitions", first.plan)
    assert (summary["falls"], summary["lost_steps"]) == (rows["terminal"].sum(), 0)
    assert pd.read_csv(out / "progress.csv")["env_steps"].iloc[-1] == settings["steps"]

    # last.onnx is the learner's policy, in the environment's units.
    session = onnxruntime.InferenceSession(out / "last.onnx")
    feed = {"observation": rope.observations[:50] * 3}
    feed |= {"step": np.full(50, 2)} if algo == "fail" else {}
    (actions,) = session.run(None, feed)
    batch = {"obs": torch.tensor(feed["observation"]), "t": 2}
    wanted = first.get_module().forward_inference(batch)["actions"].detach()
    np.testing.assert_allclose(actions, wanted, atol=1e-5)
    assert 2 <= actions.min() < actions.max() <= 6

    # One seed gives one result, whatever the environment's reward.
    train(tmp_path / "flipped", **settings | {"env_args": {"sign": -1}, "eval_every": 100})
    if algo == "sac":
        with pytest.raises(AssertionError):
            assert_same_arrays(weights(out), weights(tmp_path / "flipped"))
    else:
        assert_same_arrays(weights(out), weights(tmp_path / "flipped"))

    # A resumed run has its checkpoint's state, and learns again from the steps after it.
    finished, checkpoints = weights(out), RunFolder(out).checkpoints()
    for path in checkpoints if algo == "bc" else checkpoints[-1:]:  # All of BC's hold the clone.
        path.unlink()
    again = config_for(out, algo, resume=True).build_algo()
    earlier = again.learner.arrays()
    if algo != "bc":
        assert_same_arrays(earlier, weights(out))
    assert any(not np.array_equal(earlier[k], finished[k]) for k in finished if "actor.net" in k)
    finish(again)
    if algo == "gail":  # PPO skips the steps that it did not see taken. The discriminator does not.
        assert not np.array_equal(earlier["reward.net.weights.0"], finished["reward.net.weights.0"])
        finished |= {k: v for k, v in earlier.items() if k.startswith(("actor.", "ppo."))}
    assert_same_arrays(weights(out), finished)
    if algo != "bc":
        longer = train(out, algo=algo, resume=True, steps=300)
        assert longer["env_steps"] == 300
        assert ledger.read_text().count("s") == 300 + longer["eval_steps"]
        assert read_rows(out / "transitions", first.plan)[:173].tobytes() == rows.tobytes()
        assert pd.read_csv(out / "progress.csv")["iteration"].diff().dropna().eq(1).all()


def test_another_seed_gives_another_result(rope, tmp_path):
    for seed in (0, 1):
        train(tmp_path / str(seed), **settings_for("sam", rope, seed=seed))
    assert not np.allclose(weights(tmp_path / "0")[ACTOR], weights(tmp_path / "1")[ACTOR])
