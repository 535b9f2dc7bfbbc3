"""What a recording shows before any step: every fault is said, and right data is left alone."""

import json
import runpy
from dataclasses import replace

import numpy as np
import pytest
from helpers import ROOT, sample
from spoiled import (
    Countdown,
    Flicker,
    Gate,
    Gripper,
    Laden,
    Reach,
    Servo,
    Tracker,
    a_row_late,
    acting,
    observing,
    relogged,
    rig,
    shown,
    zero_or_one,
)

from mrfil_ray.data import load_demos
from mrfil_ray.data.findings import load_for
from mrfil_ray.envs import EnvRecipe
from mrfil_ray.settings import DemoOptions
from mrfil_ray.tasks import table, tasks


def checked(source, env, **options):
    """The rows that were left out, and the texts of the errors and warnings by level."""
    recorded, demos, findings = load_for(source, env, DemoOptions(**options))
    return len(recorded) - len(demos), {f.level: f.text for f in findings if f.level != "note"}


class OneGoal(Reach):
    def begin(self):
        self.goal = np.array([0.5, 0.3])


def and_home(seen, actions):
    return np.vstack([seen, seen[-2::-1], [seen[0]] * 8]), np.vstack(
        [actions, -actions[::-1], np.zeros((8, 2))]
    )


def without_first_row(demos):
    return relogged(demos, lambda seen, actions: (seen[1:], actions[1:]))


FAULTS = {
    "copy": (
        Servo,
        lambda d: acting(d, lambda _: d.observations[:, :2]),
        "error",
        "column 0, 1 is a copy of observation column 0, 1",
    ),
    "one copy": (
        Servo,
        lambda d: acting(d, lambda a: np.c_[a[:, 0], d.observations[:, 1]]),
        "warning",
        "column 1 is a copy",
    ),
    "late": (Reach, a_row_late, "error", "a row late"),
    "late, no first row": (
        Reach,
        lambda d: without_first_row(a_row_late(d)),
        "error",
        "a row late",
    ),
    "late, with latency": (Servo, a_row_late, "warning", "a row late"),
    "degrees": (Reach, lambda d: observing(d, np.degrees), "error", "degrees for radians"),
    "one angle": (
        Reach,
        lambda d: observing(d, lambda x: x * np.float32([1, 57.3, 1, 1, 1])),
        "warning",
        "column 1 starts about",
    ),
    "one goal": (Reach, lambda _: shown(OneGoal), "warning", "column 2, 3 never varies"),
    "one goal, thinned": (Reach, lambda _: shown(OneGoal).thinned(3), "warning", "never varies"),
    "home": (Reach, lambda d: relogged(d, and_home), "warning", "end idling where they started"),
    "elsewhere": (
        Flicker,
        lambda d: observing(d, lambda x: x + np.float32([0, 0, 0, 0, 0.02])),
        "warning",
        "column 4 starts near 0.52",
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_said_before_any_step(fault):
    kind, spoil, level, words = FAULTS[fault]
    demos = spoil(shown(kind))
    said = checked(demos, rig(kind))[1]
    assert said.keys() == {level} and words in said[level]
    assert checked(demos, rig(kind), trust_demos=True)[1].keys() == {"warning"}


def test_a_gripper_at_zero_is_only_noted():
    findings = load_for(zero_or_one(shown(Gripper)), rig(Gripper), DemoOptions())[2]
    assert [f.level for f in findings if "column 2 holds only 0 and 1" in f.text] == ["note"]


@pytest.mark.parametrize(
    "kind", [Reach, Servo, Tracker, Flicker, Laden, Gripper, Gate, Countdown, OneGoal]
)
def test_right_recordings_are_left_alone(kind):
    demos = shown(kind)
    for variant in (demos, demos.first(1), demos.thinned(2)):
        assert checked(variant, rig(kind)) == (0, {})


@pytest.mark.parametrize("kind", [Reach, Flicker])
@pytest.mark.parametrize("tremor", [0, 0.03])
def test_idle_starts_are_left_out_to_the_step(kind, tremor):
    rng, pauses = np.random.default_rng(0), iter([0, 12, 30, 5])
    pause = 0

    def person(action, t):
        nonlocal pause
        pause = pause if t else next(pauses)
        return action * (t >= pause) + rng.normal(0, tremor, 2)

    demos = shown(kind, 4, person)
    _, kept, findings = load_for(demos, rig(kind), DemoOptions())
    np.testing.assert_allclose(demos.lengths - kept.lengths, [0, 12, 30, 5], atol=bool(tremor))
    assert f"Left out {len(demos) - len(kept)} idle steps" in findings[-1].text
    assert checked(demos, rig(kind), keep_pauses=True) == (0, {})


def test_easing_in_is_no_pause():
    demos = shown(Reach, manner=lambda action, t: action * min(t / 20, 1) ** 3)
    assert checked(demos, rig(Reach)) == (0, {})


def test_a_wait_for_a_signal_stays_and_only_the_slow_reaction_goes():
    class SlowAtTheGate(Gate):
        def expert(self):
            return super().expert() * (self.wait <= -6)

    demos = shown(SlowAtTheGate)
    kept = load_for(demos, rig(Gate), DemoOptions())[1]
    red, green = ((kept.observations[:, 4] == light) for light in (0, 1))
    assert red.sum() == (demos.observations[:, 4] == 0).sum()
    assert kept.actions[green].any(1).all()


def test_last_actions_and_names_are_changed_with_the_rest():
    env = EnvRecipe("toy:AwkwardDock-v0").make()
    rows, last = np.float32([[1, 2, 3], [4, 5, 6]]), np.float32([[7, 8, 9]])
    demos = replace(
        load_demos([{"observations": rows, "actions": np.zeros((1, 2))}]),
        layout={"battery": 1, "x": 1, "y": 1},
        observation_names=("volts", "east", "north"),
        last_observations=last,
        last_actions=np.float32([[3, -1]]),
    )
    fitted = load_for(demos, env, DemoOptions(action_units="normalised", trust_demos=True))[1]
    assert fitted.observation_names == ("north", "east", "volts")
    assert fitted.last_observations.tolist() == [[9, 8, 7]]
    assert fitted.last_actions.tolist() == [[2, -3]]


def of_bundled_tasks():
    paths = [*ROOT.glob("mrfil_ray/tasks/*.npz"), *ROOT.glob("benchmarks/demos/*.npz")]
    return sorted(path for path in paths if path.stem.split("-")[0] in table("tasks"))


@pytest.mark.parametrize("path", of_bundled_tasks(), ids=lambda path: path.stem)
def test_bundled_recordings_are_left_alone(path):
    task = tasks()[path.stem.split("-")[0]]
    with EnvRecipe(task["env"], {} if "contacts" in path.stem else task["env_args"]).make() as env:
        assert checked(path, env) == (0, {})


def test_other_experts_recordings_are_left_alone():
    for name, task in json.loads(sample("recordings/tasks.json").read_text()).items():
        with EnvRecipe(task["env"], task["env_args"]).make() as env:
            assert checked(sample(f"recordings/{name}.npz"), env) == (0, {})
    for name in ("imitation", "stable-baselines"):
        with EnvRecipe("Pendulum-v1").make() as env:
            assert checked(sample(f"samples/{name}-pendulum.npz"), env) == (0, {})


@pytest.mark.parametrize(
    ("name", "env", "args", "level", "words"),
    [
        ("a_is_state.csv", "Servo", {}, "error", "is a copy of"),
        ("zero_first.csv", "Reach", {}, "error", "a row late"),
        ("nan_first.csv", "Reach", {}, "error", "a row late"),
        ("obs_degrees.csv", "Reach", {}, "error", "degrees for radians"),
        ("one_goal.csv", "Reach", {}, "warning", "obs_2, obs_3 never varies"),
        ("home.csv", "Fetch", {}, "warning", "end idling where they started"),
        ("parked.csv", "Parked", {"at": 0.52}, "warning", "starts near 0.5, not 0.52"),
        ("qneg.csv", "Turn", {}, "warning", "unlike the environment's own in column obs_0"),
    ],
)
def test_logs_of_rigs(name, env, args, level, words, monkeypatch):
    monkeypatch.setattr("gymnasium.register", lambda *_, **__: None)
    kind = runpy.run_path(sample("cases/rigs.py"))[env]
    cut, said = checked(sample(f"cases/{name}"), rig(lambda: kind(**args)))
    assert not cut and said.keys() == {level} and words in said[level]
