"""The first real steps expose a spoiled recording and name the cause, but accuse no right one."""

import numpy as np
import pytest
from helpers import spec_for
from scipy.spatial import KDTree
from spoiled import (
    Flicker,
    Gate,
    Gripper,
    Laden,
    Reach,
    Servo,
    Trigger,
    a_row_late,
    acting,
    at_half_rate,
    observing,
    relogged,
    rig,
    shown,
    zero_or_one,
)

from mrfil_ray.data import load_demos
from mrfil_ray.data.agreement import CHECK_STEPS, disagreement
from mrfil_ray.data.episodes import Episodes
from mrfil_ray.data.record import episodes, gather
from mrfil_ray.envs import EnvRecipe
from mrfil_ray.tasks import task_demos, tasks


def real_steps(env, demos, learner, seed=0, count=CHECK_STEPS[0]):
    """Of a noisy nearest-neighbour clone, or of a policy that has learned nothing yet."""
    rng, spec, nearest = np.random.default_rng(seed), env.env_spec, KDTree(demos.observations)

    def act(seen, t):
        if learner == "random":
            return rng.uniform(spec.low, spec.high)
        return rng.normal(demos.actions[nearest.query(seen)[1]], 0.05 * (spec.high - spec.low))

    found = []
    for episode in episodes(env, act, count, seed):
        found.append(episode)
        if sum(len(e["actions"]) for e in found) >= count:
            return gather(found).episodes.take(slice(count))


def verdict(env, demos, learner, seed=0, **names):
    return disagreement(
        demos.episodes, real_steps(env, demos, learner, seed), env.env_spec, **names
    )


FAULTS = {
    "late": (
        Reach,
        a_row_late,
        "column 0, 1 moves. The likeliest cause is that the actions are logged a row late",
    ),
    "late, with latency": (Servo, a_row_late, "a row late"),
    "rate": (Reach, at_half_rate, "0.5 times the environment's control rate"),
    "rate, with momentum": (Servo, at_half_rate, "0.5 times the environment's control rate"),
    "scale": (
        Reach,
        lambda d: acting(d, lambda a: a * [1, 0.25]),
        "column 1 has another scale or sign (it fits if multiplied by 4)",
    ),
    "sign, thinned": (Reach, lambda d: acting(d, np.negative).thinned(3), "multiplied by -1)"),
    "offset": (Servo, lambda d: acting(d, lambda a: a - [0.3, 0]), "column 0 has an offset"),
    "degrees": (
        Reach,
        lambda d: observing(d, np.degrees),
        "other units or another rate (they move 57.3x",
    ),
    "positions": (
        Reach,
        lambda d: acting(d, lambda a: 0.1 * a + d.observations[:, :2]),
        "is a position, where the environment takes a change",
    ),
    "changes": (
        Servo,
        lambda d: acting(d, lambda a: a - d.observations[:, :2]),
        "is a change, where the environment takes a position",
    ),
    "order": (
        Reach,
        lambda d: observing(d, lambda x: x[:, [2, 3, 0, 1, 4]]),
        "columns are in another order",
    ),
    "frame": (Reach, lambda d: acting(d, lambda a: a @ [[0.5, 0.5], [-0.5, 0.5]]), "another frame"),
    "gripper": (
        Gripper,
        zero_or_one,
        "column 2 is logged as 0 and 1, where the environment takes -1 and 1",
    ),
    "trigger": (
        Trigger,
        lambda d: zero_or_one(relogged(d, lambda o, a: (o[:-1], a[:-1]))),
        "what ends an episode",
    ),
}


@pytest.mark.parametrize("learner", ["clone", "random"])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_named(fault, learner):
    kind, spoil, words = FAULTS[fault]
    assert words in verdict(rig(kind), spoil(shown(kind)), learner)


def test_columns_go_by_their_names():
    demos = acting(shown(Reach), lambda a: a * [1, 0.25])
    names = {"observation_names": "abcde", "action_names": ["vx", "vy"]}
    assert "column b moves. The likeliest cause is that action column vy" in verdict(
        rig(Reach), demos, "random", **names
    )


def variants(demos):
    rng = np.random.default_rng(0)
    noise = 0.05 * demos.observations.std(0)
    noisy = relogged(demos, lambda seen, actions: (rng.normal(seen, noise), actions))
    return demos, demos.first(1), demos.thinned(3), noisy, acting(demos, lambda a: a[:, :0])


@pytest.mark.parametrize("kind", [Reach, Servo, Flicker, Laden, Gripper, Trigger, Gate])
def test_right_recordings_agree(kind):
    env, demos = rig(kind), shown(kind)
    for seed in range(6):
        real = real_steps(env, demos, ["clone", "random"][seed % 2], seed)
        assert not any(disagreement(v.episodes, real, env.env_spec) for v in variants(demos))


@pytest.mark.parametrize("task", ["hopper", "walker2d", "halfcheetah-fast", "ant-fast", "reacher"])
def test_gaits_agree_with_a_learner_that_is_far_from_them(task):
    demos = load_demos(task_demos({"task": task}))
    with EnvRecipe(tasks()[task]["env"], tasks()[task]["env_args"]).make() as env:
        real = real_steps(env, demos, "random")
    assert not any(disagreement(v.episodes, real, env.env_spec) for v in variants(demos))


def test_another_rate_shows_without_actions():
    demos = load_demos(task_demos({"task": "hopper"}))
    with EnvRecipe("Hopper-v5").make() as env:
        real = real_steps(env, demos, "random")
    watched = acting(at_half_rate(demos), lambda a: a[:, :0])
    assert "0.5 times the environment's" in disagreement(watched.episodes, real, env.env_spec)


def test_the_few_columns_that_actions_move_are_found_among_thousands():
    rng, width, rows = np.random.default_rng(0), 5000, np.arange(300)
    spec = spec_for(width)

    def steps(gain):
        before, after = rng.standard_normal((2, len(rows), width), np.float32)
        actions, no = rng.uniform(-1, 1, (len(rows), 1)), rows < 0
        after[:, 4321] = before[:, 4321] + gain * actions[:, 0]
        return Episodes(before, actions, after, no, no, rows, 0 * rows, no, no)

    assert disagreement(steps(1), steps(1), spec) is None
    assert "column 4321 moves" in disagreement(steps(3), steps(1), spec)


def test_too_few_steps_prove_nothing():
    env, demos = rig(Reach), a_row_late(shown(Reach))
    real = real_steps(env, demos, "random")
    assert disagreement(demos.episodes, real.take(slice(30)), env.env_spec) is None
    assert disagreement(demos.episodes, Episodes.empty(), env.env_spec) is None
