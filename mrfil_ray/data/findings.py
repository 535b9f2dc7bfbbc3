"""Holding demonstrations against an environment, before any step is spent."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from scipy.optimize import linear_sum_assignment

from mrfil_ray.data.behaviour import without_pauses
from mrfil_ray.data.demonstrations import Demonstrations
from mrfil_ray.data.load import load_demos
from mrfil_ray.envs import EnvSpec, FlatEnv
from mrfil_ray.settings import DemoOptions

RESETS = 5


@dataclass(frozen=True)
class Finding:
    level: Literal["error", "warning", "note"]
    """An error cannot be right and stops a run. A warning only looks odd."""
    text: str


def listed(columns: np.ndarray) -> str:
    numbers = np.flatnonzero(columns).tolist()
    return ", ".join(map(str, numbers[:8])) + (
        f" and {len(numbers) - 8} more" if numbers[8:] else ""
    )


def load_for(
    source: Any, env: FlatEnv, options: DemoOptions
) -> tuple[Demonstrations, Demonstrations, list[Finding]]:
    """The demonstrations as recorded, as they would be learned from, and what was found."""
    length = options.episode_length or env.env_spec.time_limit
    recorded = load_demos(source, options.model_copy(update={"episode_length": length}))
    demos, findings = fit_to_env(recorded, env, options)
    if not options.keep_pauses and not stops(findings):
        demos = without_pauses(demos)
        if idle := len(recorded) - len(demos):
            text = f"Left out {idle:,} idle steps at the start of episodes (see keep_pauses)."
            findings.append(Finding("note", text))
    return recorded, demos, findings


def fit_to_env(
    demos: Demonstrations, env: FlatEnv, options: DemoOptions
) -> tuple[Demonstrations, list[Finding]]:
    """The demonstrations in the environment's column order and bounds, and what was found."""
    demos, found = match_keys(demos, env.env_spec)
    found += check_sizes(demos, env.env_spec) if not stops(found) else []
    if stops(found):
        return demos, found
    if demos.has_actions:
        demos, more = match_actions(demos, env.env_spec, options)
        found += more
    doubts = check_bounds(demos, env.env_spec) + check_starts(demos, env)
    found += [replace(f, level="warning") if options.trust_demos else f for f in doubts]
    if (limit := env.env_spec.time_limit) and demos.lengths.max() > limit:
        text = (
            f"An episode has {demos.lengths.max():,} steps, but the environment stops at {limit}. "
            "If several episodes ran together, mark their ends."
        )
        found.append(Finding("warning", text))
    return demos, found


def stops(findings: list[Finding]) -> bool:
    return any(finding.level == "error" for finding in findings)


def match_keys(demos: Demonstrations, env: EnvSpec) -> tuple[Demonstrations, list[Finding]]:
    if not demos.layout or not env.layout or list(demos.layout.items()) == list(env.layout.items()):
        return demos, []
    if not env.layout.items() <= demos.layout.items():
        text = (
            f"The observations have the keys and sizes {demos.layout}, but the environment's are "
            f"{env.layout}. Rename them, or choose the environment that they were recorded in."
        )
        return demos, [Finding("error", text)]
    starts = dict(zip(demos.layout, np.cumsum([0, *demos.layout.values()]), strict=False))
    order = np.concatenate([starts[key] + np.arange(size) for key, size in env.layout.items()])
    unused = [key for key in demos.layout if key not in env.layout]
    demos = replace(
        demos,
        observations=demos.observations.take(order, 1),
        next_observations=demos.next_observations.take(order, 1),
        layout=env.layout,
        clean_spread=None if demos.clean_spread is None else demos.clean_spread[order],
    )
    text = f"Left out what the environment does not observe: {', '.join(unused)}."
    return demos, [Finding("note", text)] if unused else []


def check_sizes(demos: Demonstrations, env: EnvSpec) -> list[Finding]:
    sizes = {"observation": (demos.observations.shape[1], env.states)}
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


def match_actions(
    demos: Demonstrations, env: EnvSpec, options: DemoOptions
) -> tuple[Demonstrations, list[Finding]]:
    found, low, high = [], env.low, env.high
    bounds = f"{low.round(3).tolist()[:8]} to {high.round(3).tolist()[:8]}"
    if options.action_units == "normalised":
        demos = replace(demos, actions=low + (demos.actions + 1) * (high - low) / 2)
    sample, slack = demos.actions[demos.sample()], 1e-6 * (high - low)
    outside = (sample < low - slack) | (sample > high + slack)
    if options.action_units == "auto":
        size, other = np.abs(sample), (low != -1) | (high != 1)
        # Resting on 1 is a sign of [-1, 1] only where 1 is not the environment's own bound.
        pinned = ((sample >= 0.99) & (high > 1.01)) | ((sample <= -0.99) & (low < -1.01))
        choice = "Give --set action_units=normalised if so, and action_units=env if not."
        if other.any() and size.max() <= 1 + 1e-6:
            text = f"The actions may be stored in [-1, 1], while the environment takes {bounds}."
            if outside.mean(0).max() > 0.05 or pinned.mean() > 0.005:
                return demos, [Finding("error", f"{text} {choice}")]
            if size.max() > 0.5 and (high - low).max() > 2.5:
                found.append(Finding("warning", f"{text} {choice}"))
        elif (far := np.abs(2 * sample - low - high) > 8 * (high - low)).mean(0).max() > 0.5:
            text = (
                f"Most actions in column {listed(far.mean(0) > 0.5)} lie far outside {bounds}. "
                "Convert them to the environment's units, or give --set action_units=env to clip."
            )
            return demos, [Finding("error", text)]
    if clipped := np.count_nonzero((demos.actions < low - slack) | (demos.actions > high + slack)):
        share = clipped / demos.actions.size
        text = f"Clipped {clipped:,} action values ({share:.1%}) that lay outside {bounds}."
        found.append(Finding("warning" if share > 0.5 else "note", text))
        demos = replace(demos, actions=demos.actions.clip(low, high))
    return demos, found


def check_bounds(demos: Demonstrations, env: EnvSpec) -> list[Finding]:
    low, high = (
        np.clip(b.astype(float), -1e30, 1e30) for b in (env.observation_low, env.observation_high)
    )
    sample, slack = demos.observations[demos.sample()], (high - low) / 4
    beyond = ((sample < low - slack) | (sample > high + slack)).mean(0) > 0.1
    text = (
        f"Observation column {listed(beyond)} lies far outside the environment's bounds. Check the "
        "columns' order and units, or give --set trust_demos=true if the bounds are wrong."
    )
    return [Finding("error", text)] if beyond.any() else []


def check_starts(demos: Demonstrations, env: FlatEnv) -> list[Finding]:
    """Compare first observations with the environment's own, which costs resets and no step."""
    if not demos.consecutive:
        return []
    ours = demos.observations[demos.starts[:1000]].astype(float)
    theirs = np.array([env.reset(seed=seed)[0] for seed in range(RESETS)], float)
    spread = demos.observations[demos.sample()].std(0, dtype=float)
    # apart[i, j]: how unlike the environment's column i the demonstrations' column j starts.
    width = ours.std(0) + theirs.std(0)[:, None] + 0.05 * spread + 1e-6 * (1 + np.abs(ours.mean(0)))
    apart = np.abs(ours.mean(0) - theirs.mean(0)[:, None]) / width
    if not (odd := apart.diagonal() > 6).any():
        return []
    rows, order = linear_sum_assignment((apart > 3) * 10.0 - np.eye(len(apart)))
    if (apart[rows, order] <= 3).all():
        text = (
            f"The observation columns seem to be in another order: column {listed(order != rows)} "
            "would match the environment's first observations if exchanged. Reorder them (for a "
            "table, with --columns observations=...), or give --set trust_demos=true."
        )
        return [Finding("error", text)]
    i = int(apart.diagonal().argmax())
    text = (
        f"The first observations are unlike the environment's own in column {listed(odd)} (column "
        f"{i} starts near {ours[:, i].mean():.3g}, not {theirs[:, i].mean():.3g}). Check the "
        "environment's version and arguments, and the columns' order and units. It is harmless "
        "if recording began in mid-episode."
    )
    return [Finding("warning", text)]
