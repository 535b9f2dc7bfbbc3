"""Holding demonstrations against an environment, before any step is spent."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from mrfil_ray.data.demonstrations import Demonstrations
from mrfil_ray.data.discrete import check_choices, holds_values, is_one_hot
from mrfil_ray.data.load import load_demos
from mrfil_ray.data.pauses import without_pauses
from mrfil_ray.data.scales import Scales, some_rows
from mrfil_ray.data.starts import check_starts
from mrfil_ray.data.symptoms import symptoms
from mrfil_ray.data.views import match_cameras
from mrfil_ray.data.wording import Finding, listed
from mrfil_ray.envs import EnvSpec, FlatEnv
from mrfil_ray.envs.cameras import Shots
from mrfil_ray.settings import DemoOptions

RESETS, MOST_RESETTING_S = 5, 1.5
OBSERVATIONS = ("observations", "next_observations", "last_observations")
ACTIONS = ("actions", "last_actions")
KEYED = {
    "observation": ("layout", (*OBSERVATIONS, "clean_spread"), "observe"),
    "action": ("action_layout", ACTIONS, "take"),
}
Matched = tuple[Demonstrations, list[Finding]]


def load_for(
    source: Any, env: FlatEnv, options: DemoOptions
) -> tuple[Demonstrations, Demonstrations, list[Finding]]:
    """The demonstrations as recorded, as they would be learned from, and what was found.

    With cameras, a pause shows only once they are encoded.
    """
    length = options.episode_length or env.env_spec.time_limit
    recorded = load_demos(source, options.model_copy(update={"episode_length": length}))
    demos, findings = fit_to_env(recorded, env, options)
    if not (stops(findings) or demos.cameras):
        demos, more = match_pauses(demos, options)
        findings += more
    return recorded, demos, [Finding("note", note) for note in recorded.notes] + findings


def match_pauses(demos: Demonstrations, options: DemoOptions) -> Matched:
    kept = demos if options.keep_pauses else without_pauses(demos)
    idle = len(demos) - len(kept)
    text = f"Left out {idle:,} idle steps at the start of episodes (see keep_pauses)."
    return kept, [Finding("note", text)] if idle else []


def fit_to_env(demos: Demonstrations, env: FlatEnv, options: DemoOptions) -> Matched:
    """The demonstrations in the environment's column order and bounds, and what was found."""
    demos, found = match_spaces(demos, env.env_spec)
    if stops(found):
        return demos, found
    if demos.has_actions:
        demos, more = match_actions(demos, env.env_spec, options)
        found += [*more, *check_switches(demos, env.env_spec)]
    resets, shots = first_observations(env)
    demos, more = match_cameras(demos, shots)
    found += more
    if env.env_spec.columns:
        scales = Scales.of(demos)
        doubts = [
            *check_bounds(demos, env.env_spec),
            *check_starts(demos, resets, scales),
            *symptoms(demos, scales),
        ]
        found += [replace(f, level="warning") if options.trust_demos else f for f in doubts]
    if (limit := env.env_spec.time_limit) and demos.lengths.max() > limit:
        text = (
            f"An episode has {demos.lengths.max():,} steps, but the environment stops at {limit}. "
            "If several episodes ran together, mark their ends."
        )
        found.append(Finding("warning", text))
    return demos, found


def first_observations(env: FlatEnv) -> tuple[np.ndarray, list[Shots]]:
    """On the clock the first step waits for these, so a rig that is slow to home gives fewer."""
    seen, shots, began = [], [], time.monotonic()
    for seed in range(RESETS):
        seen.append(env.reset(seed=seed)[0])
        shots.append(env.frames)
        if env.clock.period and time.monotonic() - began > MOST_RESETTING_S:
            break
    return np.array(seen), shots


def stops(findings: list[Finding]) -> bool:
    return any(finding.level == "error" for finding in findings)


def mapped(
    demos: Demonstrations, names: tuple[str, ...], change: Callable[[np.ndarray], np.ndarray]
) -> dict[str, Any]:
    """Those of the named arrays that the recording has, each changed alike."""
    return {name: change(array) for name in names if (array := getattr(demos, name)) is not None}


def match_spaces(demos: Demonstrations, env: EnvSpec) -> Matched:
    """With the environment's keys in its order, and discrete parts as it has them."""
    raw = holds_values(demos, env)
    keys = env.raw_layout if raw and env.layout else env.layout
    demos, found = match_keys(demos, "observation", keys if env.columns else None)
    demos, more = match_keys(demos, "action", env.action_layout)
    if stops(found := found + more):
        return demos, found
    if raw:
        expanded = mapped(demos, OBSERVATIONS, env.one_hot)
        demos = replace(demos, **expanded, layout=env.layout, observation_names=())
    if is_one_hot(demos.actions, env):
        values = mapped(demos, ACTIONS, lambda rows: rows.argmax(1)[:, None].astype("f4") + env.low)
        demos = replace(demos, **values, action_names=())
    return demos, found + (check_sizes(demos, env) or check_choices(demos, env))


def match_keys(demos: Demonstrations, kind: str, wanted: dict[str, int] | None) -> Matched:
    """`wanted` is empty where the environment has no keys, and None where it has no vector."""
    field, arrays, verb = KEYED[kind]
    own, names = getattr(demos, field), getattr(demos, f"{kind}_names")
    if not own or wanted == {} or list(own.items()) == list((wanted or {}).items()):
        return demos, []
    wanted = wanted or {}
    if not wanted.items() <= own.items():
        text = (
            f"The {kind}s have the keys and sizes {own}, but the environment's are "
            f"{wanted}. Rename them, or choose the environment that they were recorded in."
        )
        return demos, [Finding("error", text)]
    starts = dict(zip(own, np.cumsum([0, *own.values()]), strict=False))
    order = [starts[key] + i for key, size in wanted.items() for i in range(size)]
    changes = mapped(demos, arrays, lambda array: array.take(np.array(order, int), -1))
    changes |= {field: wanted, f"{kind}_names": tuple(names[i] for i in order if names)}
    demos, unused = replace(demos, **changes), [key for key in own if key not in wanted]
    text = f"Left out what the environment does not {verb}: {', '.join(unused)}."
    return demos, [Finding("note", text)] if unused else []


def check_sizes(demos: Demonstrations, env: EnvSpec) -> list[Finding]:
    sizes = {"observation": (demos.observations.shape[1], env.columns)}
    if demos.has_actions:
        sizes["action"] = (demos.actions.shape[1], len(env.low))
    return [
        Finding(
            "error",
            f"The demonstrations have {ours} {kind} columns, but the environment has {theirs}. "
            "Use the version and --env-arg values that they were recorded with, or pick columns.",
        )
        for kind, (ours, theirs) in sizes.items()
        if ours != theirs
    ]


def match_actions(demos: Demonstrations, env: EnvSpec, options: DemoOptions) -> Matched:
    found, low, high = [], env.low, env.high
    whole = np.isin(range(len(low)), env.discrete)
    bounds = f"{low.round(3).tolist()[:8]} to {high.round(3).tolist()[:8]}"
    if options.action_units == "normalised":
        scaled = mapped(
            demos, ACTIONS, lambda a: np.where(whole, a, low + (a + 1) * (high - low) / 2)
        )
        demos = replace(demos, **scaled)
    sample, slack = demos.actions[demos.sample()], 1e-6 * (high - low)
    outside = (sample < low - slack) | (sample > high + slack)
    if options.action_units == "auto":
        sample = np.where(whole, 0, sample)
        size, other = abs(sample), ((low != -1) | (high != 1)) & ~whole
        # Resting on 1 is a sign of [-1, 1] only where 1 is not the environment's own bound.
        pinned = ((sample >= 0.99) & (high > 1.01)) | ((sample <= -0.99) & (low < -1.01))
        choice = "Give --set action_units=normalised if so, and action_units=env if not."
        if other.any() and size.max() <= 1 + 1e-6:
            text = f"The actions may be stored in [-1, 1], while the environment takes {bounds}."
            if outside.mean(0).max() > 0.05 or pinned.mean() > 0.005:
                return demos, [Finding("error", f"{text} {choice}")]
            if size.max() > 0.5 and (high - low)[~whole].max() > 2.5:
                found.append(Finding("warning", f"{text} {choice}"))
        elif (far := (abs(2 * sample - low - high) > 8 * (high - low)).mean(0) > 0.5)[~whole].any():
            columns = listed(np.flatnonzero(far), demos.action_names)
            text = (
                f"Most actions in column {columns} lie far outside {bounds}. "
                "Convert them to the environment's units, or give --set action_units=env to clip."
            )
            return demos, [Finding("error", text)]
    counts = mapped(demos, ACTIONS, lambda a: ((a < low - slack) | (a > high + slack)).sum())
    if clipped := sum(counts.values()):
        share = clipped / demos.actions.size
        text = f"Clipped {clipped:,} action values ({share:.1%}) that lay outside {bounds}."
        found.append(Finding("warning" if share > 0.5 else "note", text))
        demos = replace(demos, **mapped(demos, ACTIONS, lambda a: a.clip(low, high)))
    return demos, found


def check_switches(demos: Demonstrations, env: EnvSpec) -> Iterator[Finding]:
    """Only a note, since experts that are right also leave a gripper at 0."""
    actions = demos.actions[some_rows(demos)]
    if demos.last_actions is not None:
        actions = np.vstack([actions, demos.last_actions])
    binary = np.isin(actions, [0, 1]).all(0) & (np.ptp(actions, axis=0) > 0)
    binary[env.discrete] = False
    if len(columns := np.flatnonzero(binary & (env.low == -1) & (env.high == 1))):
        yield Finding(
            "note",
            f"Action column {listed(columns, demos.action_names)} holds only 0 and 1, while the "
            "environment takes -1 to 1. If the 0 stands for -1, as in many logs of a gripper, "
            "convert it.",
        )


def check_bounds(demos: Demonstrations, env: EnvSpec) -> Iterator[Finding]:
    low, high = (
        np.clip(b.astype(float), -1e30, 1e30) for b in (env.observation_low, env.observation_high)
    )
    sample, slack = demos.observations[some_rows(demos)], (high - low) / 4
    beyond = np.flatnonzero(((sample < low - slack) | (sample > high + slack)).mean(0) > 0.1)
    if len(beyond):
        yield Finding(
            "error",
            f"Observation column {listed(beyond, demos.observation_names)} lies far outside the "
            "environment's bounds. Check the columns' order and units, or give --set "
            "trust_demos=true if the bounds are wrong.",
        )
