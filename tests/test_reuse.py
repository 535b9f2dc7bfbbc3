"""Starting a run from the steps and the policy of earlier ones."""

import shutil
from bisect import bisect_right

import numpy as np
import pytest
from helpers import (
    RIG,
    ROOT,
    ROPE,
    assert_same_arrays,
    config_for,
    finish,
    recorded,
    stored_rows,
    tiny,
    train,
    weights,
)

from mrfil_ray import TrainedPolicy, UserError
from mrfil_ray.data.decisions import Decisions
from mrfil_ray.data.episodes import Outcome, Source
from mrfil_ray.experiments.shipping import tree_digest
from mrfil_ray.experiments.sweep_file import read_sweep
from mrfil_ray.runs.distillation import as_acted_by
from mrfil_ray.runs.folder import RunFolder
from mrfil_ray.runs.history import History
from mrfil_ray.runs.plan import prepare
from mrfil_ray.settings.features import FeatureSettings

pytestmark = pytest.mark.usefixtures("local_ray")


@pytest.fixture(scope="module")
def source(local_ray, dock, tmp_path_factory):
    """Its policy is unlike any clone, as its expert is unlike the demonstrator."""
    out = tmp_path_factory.mktemp("source") / "run"
    given = tiny("dagger", env=RIG, env_args={"helped": 8}, steps=130, eval_episodes=0)
    train(out, **given | {"expert": lambda at: np.sin(at[::-1]) - 0.5, "refit_updates": 50})
    return out


def test_steps_and_policy_carry_over_to_other_demonstrations_and_settings(source, tmp_path):
    before, log, out = tree_digest(source), tmp_path / "log", tmp_path / "run"
    given = tiny("sam-bc", env=RIG, env_args={"log": str(log)}, demos=recorded(RIG, "toy:dock", 5))
    given |= {"hidden": [48], "bc_updates": 200, "actor_lr": 1e-8, "from_runs": source, "steps": 0}
    found = train(out, **given)
    assert (found["status"], found["env_steps"], found["reused_steps"]) == ("finished", 0, 130)
    assert "s" not in log.read_text()
    assert weights(out)["updates"] == 130
    assert tree_digest(source) == before

    def actions(path):
        return np.array(list(map(TrainedPolicy(path).act, stored_rows(source)["observation"])))

    wanted = actions(source / "last.onnx")
    errors = [np.abs(actions(out / name) - wanted).mean() for name in ("last.onnx", "bc.onnx")]
    assert errors[0] < 0.1 * errors[1]


def test_a_run_keeps_its_own_copy_and_passes_it_on_once(source, dock, tmp_path):
    gone, out = shutil.copytree(source, tmp_path / "gone"), tmp_path / "run"
    given = tiny("sam", env=RIG, demos=dock, eval_episodes=0, checkpoint_seconds=0, steps=100)
    given |= {"from_runs": [gone]}
    algo, handed = config_for(out, **given).build_algo(), []
    remember = algo.learner.agent.remember
    algo.learner.agent.remember = lambda steps: (handed.append(steps), remember(steps))
    finish(algo)
    reused, *own = handed
    np.testing.assert_array_equal(reused.actions, stored_rows(source)["action"])
    assert Source.INTERVENTION in reused.source and Outcome.SUCCESS in reused.outcome
    assert reused.rewards is None and own[0].episode.min() > reused.episode.max()

    shutil.rmtree(gone)
    finished = weights(out)
    RunFolder(out).checkpoints()[-1].unlink()
    assert train(out, **given, resume=True)["reused_steps"] == 130
    assert_same_arrays(weights(out), finished)
    later = tiny("bc", env=RIG, demos=dock, from_runs=[out, source, out])
    assert train(tmp_path / "later", **later)["reused_steps"] == 230


def test_a_run_of_format_3_is_reused_and_left_as_it_was(tmp_path):
    shutil.unpack_archive(ROOT / "tests/stored/version-3.tar.xz", tmp_path, filter="data")
    before = tree_digest(old := tmp_path / "run")
    given = tiny("sac", env=RunFolder(old).config()["env"], from_runs=old, steps=0)
    assert train(tmp_path / "new", **given)["reused_steps"] == 100
    assert weights(tmp_path / "new")["updates"] > 0 and tree_digest(old) == before


def test_the_latest_sources_episodes_speak_for_the_policy_at_first(source, dock):
    plan, demos = prepare({"env": RIG, "demos": dock, "algo": "sam"})
    history, rows = History(plan, demos.episodes), stored_rows(source)
    rows["source"] = Source.LEARNER
    history.reuse([rows])
    assert history.evidence(0) and not history.recent()
    history.add(rows)
    first = history.ends[0]
    assert history.evidence(first) == [*history.evidence(0), history.results[0]]
    assert history.evidence(130) == history.results[bisect_right(history.ends, 130 / 3) :]


def test_the_teacher_runs_along_each_episode(dock):
    class Counting:
        state = ()

        def __call__(self, observation, step):
            self.state = [self.state[0] + 1 if self.state else 0]
            return np.float32(self.state)

    steps = dock.episodes
    acted = as_acted_by(Counting(), steps, Decisions(FeatureSettings()))
    np.testing.assert_array_equal(acted.actions[:, 0], steps.time)


def test_what_cannot_be_reused_is_refused(source, rope, dock, tmp_path):
    stepless = shutil.copytree(
        source, tmp_path / "stepless", ignore=shutil.ignore_patterns("*.bin")
    )
    for given, message in [
        ({"env": ROPE, "demos": rope}, "other spaces: the number of observations changed"),
        ({"from_runs": tmp_path}, "is not a run's folder"),
        ({"from_runs": stepless}, "holds no step"),
        ({"from_runs": 3}, "from_runs cannot be 3"),
        ({"algo": "fail"}, "Leave out --from"),
    ]:
        with pytest.raises(UserError, match=message):
            prepare({"env": RIG, "demos": dock, "from_runs": source} | given)


def test_a_sweep_file_names_runs_beside_it_and_shares_a_rig(source):
    path = source.with_name("sweep.yaml")
    path.write_text("from: run\nsteps: 0\ncontrol_hz: 20\ngrid: {tau: [1, 2]}")
    sweep = read_sweep(path)
    assert [trial.given["from_runs"] for trial in sweep.trials] == [[str(source)]] * 2
    assert sweep.options.max_concurrent == 1 and "eval_episodes" not in sweep.trials[0].given
