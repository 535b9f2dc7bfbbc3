"""Short names that tell trials apart. Only trials with equal labels are ever pooled.

A trial's condition is its task, data and environment. Its method is its algorithm and settings.
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from mrfil_ray.agents.bc.settings import MIXED_DEFAULTS
from mrfil_ray.agents.methods import METHODS, resolve
from mrfil_ray.agents.mrfil.settings import DIRECTED_DEFAULTS
from mrfil_ray.runs.folder import FACTS, plain
from mrfil_ray.runs.opening import MAY_CHANGE
from mrfil_ray.runs.plan import DATA_SETTINGS
from mrfil_ray.settings.features import FeatureSettings
from mrfil_ray.tasks import tasks

CONDITION = {*DATA_SETTINGS, "state_noise", "state_noise_scale"}
CONDITION_FACTS = ("demos_digest", "expert_return", "random_return")
"""They follow from the settings, unless a file was rewritten or a reference was given."""
FOLLOW_THE_DATA = {
    *FeatureSettings.model_fields,
    *("gamma", "sensor_noise", "horizon"),
    *("termination", "absorbing", "observations_only", "expert"),
}
"""These differ between conditions as a matter of course, so they are compared within one."""
IGNORED = {"seed", "env", *FACTS, *MAY_CHANGE} - {
    *CONDITION_FACTS,
    *("steps", "until_success", "learn_between_episodes", "control_hz", "expert"),
}
"""What changes neither the problem nor the learner."""
LONGEST_VALUE = 32
Settings = dict[str, Any]


@dataclass(frozen=True)
class Label:
    name: str
    settings: Settings = field(default_factory=dict)

    def __str__(self) -> str:
        parts = (f"{k.removeprefix('env_args.')}={as_word(v)}" for k, v in self.settings.items())
        return " ".join([self.name, *parts])

    def without(self, *names: str) -> Label:
        return Label(self.name, {k: v for k, v in self.settings.items() if k not in names})


def as_word(value: Any) -> str:
    """A long value is cut, and a digest keeps it apart from others that begin alike."""
    if isinstance(value, float):
        return f"{value:.10g}"
    if value is None:
        return "unset"
    text = value if isinstance(value, str) else json.dumps(plain(value), separators=(",", ":"))
    if len(text) <= LONGEST_VALUE:
        return text
    return f"{text[: LONGEST_VALUE - 7]}…{hashlib.sha256(text.encode()).hexdigest()[:6]}"


def flattened(settings: Mapping[str, Any]) -> Settings:
    args = {f"env_args.{name}": value for name, value in settings.get("env_args", {}).items()}
    return {name: value for name, value in settings.items() if name != "env_args"} | args


@cache
def defaults(algo: str, task: str) -> Settings:
    if algo not in METHODS:
        return {}
    values = plain(resolve({"algo": algo}).model_dump())
    values["env_args"] = tasks().get(task, {}).get("env_args", {})
    return flattened(values | ({"gamma": None} if METHODS[algo].adapts else {}))


def telling_settings(config: Mapping[str, Any]) -> Settings:
    """Those of a config.yaml that can set it apart. What an older one lacks has its default."""
    algo, task = config.get("algo", "unknown"), config.get("task") or config.get("env") or "unknown"
    found = defaults(algo, task) | flattened(config) | {"algo": algo, "task": task}
    found["demos"] = Path(config.get("demos") or "").name or None
    found["demos_digest"] = (config.get("demos_digest") or "")[:8] or None
    return {name: value for name, value in found.items() if name not in IGNORED}


def usual(trial: Settings) -> Settings:
    """A directed task has defaults of its own."""
    own = MIXED_DEFAULTS | (DIRECTED_DEFAULTS if trial["algo"] == "mrfil" else {})
    return defaults(trial["algo"], trial["task"]) | (own if trial.get("directed") else {})


def is_condition(name: str) -> bool:
    return name.partition(".")[0] in CONDITION


def differing(trials: Collection[Settings]) -> list[str]:
    """An empty list is stored as null too."""
    return [
        name
        for name in dict.fromkeys(name for trial in trials for name in trial)
        if len({as_word(None if t.get(name) == [] else t.get(name)) for t in trials}) > 1
    ]


def alike(*labelings: Mapping[str, Label]) -> Iterable[list[str]]:
    """The groups of trials that have equal labels so far."""
    groups = defaultdict(list)
    for trial in labelings[0]:
        groups[tuple(str(labels[trial]) for labels in labelings)].append(trial)
    return groups.values()


def label(trials: Mapping[str, Settings]) -> dict[str, tuple[Label, Label]]:
    """Each trial's condition and method, with the settings that vary and are not the default."""
    conditions = {trial: Label(own["task"]) for trial, own in trials.items()}
    methods = {trial: Label(own["algo"]) for trial, own in trials.items()}

    def add(labels: dict[str, Label], groups: Iterable[list[str]], names: Collection[str]) -> None:
        for group in groups:
            for name in (n for n in differing([trials[t] for t in group]) if n in names):
                for trial in group:
                    own = trials[trial]
                    if own.get(name) != usual(own).get(name):
                        labels[trial].settings[name] = own.get(name)

    def break_ties(labels: dict[str, Label], groups: Iterable[list[str]], name: str) -> None:
        for group in groups:
            known = {t: trials[t][name] for t in group if trials[t].get(name) is not None}
            if len(set(known.values())) > 1:
                for trial, value in known.items():
                    labels[trial].settings[name] = value

    names = {name for own in trials.values() for name in own} - {*CONDITION_FACTS, "steps"}
    of_condition = set(filter(is_condition, names))
    add(conditions, alike(conditions), of_condition)
    for fact in CONDITION_FACTS:
        break_ties(conditions, alike(conditions), fact)
    rivals = alike(conditions, methods)
    add(methods, alike(methods), names - of_condition - FOLLOW_THE_DATA)
    add(methods, rivals, FOLLOW_THE_DATA)
    break_ties(methods, alike(conditions, methods), "steps")
    return {trial: (conditions[trial], methods[trial]) for trial in trials}
