"""Settling what a run's learner sees and says, and telling the user."""

from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

from mrfil_ray.agents.methods import METHODS
from mrfil_ray.data import Demonstrations
from mrfil_ray.data.wording import Finding, listed
from mrfil_ray.envs import EnvSpec
from mrfil_ray.errors import UserError
from mrfil_ray.settings.features import FeatureSettings
from mrfil_ray.settings.run import RunSettings

chosen: WeakKeyDictionary[Demonstrations, dict[str, dict[str, Any]]] = WeakKeyDictionary()
"""A sweep's trials share their demonstrations, and with them the choice."""


def settle_features(
    settings: RunSettings, demos: Demonstrations | None, env: EnvSpec
) -> RunSettings:
    given = {name: getattr(settings, name) for name in FeatureSettings.model_fields}
    check(given, demos, env)
    reads_actions = (
        demos and demos.has_actions and not getattr(settings, "observations_only", False)
    )
    if not (demos and reads_actions and METHODS[settings.algo].chooses_features):
        return settings
    from mrfil_ray.agents.feature_choice import choose_features  # It loads torch.

    if (key := repr(given)) not in (known := chosen.setdefault(demos, {})):
        known[key] = choose_features(settings, demos.episodes, env.low, env.high)
    return settings.model_copy(update=known[key])


def check(given: dict[str, Any], demos: Demonstrations | None, env: EnvSpec) -> None:
    for name, value in given.items():
        if not value:
            continue
        if not demos or ("action" in name and not demos.has_actions):
            raise UserError(f"{name} needs demonstrations with actions to take its scales from.")
        if name == "relative_actions" and len(value) != len(env.low):
            raise UserError(f"{name} has {len(value)} values. Give one per action: {len(env.low)}.")
        columns = [column for pair in value for column in pair] if name == "differences" else value
        count = len(env.low) if name == "action_angles" else env.states
        if (last := max(column or 0 for column in columns)) >= count:
            raise UserError(f"{name} names column {last}, but they count from 0 to {count - 1}.")


def describe_features(settings: FeatureSettings, demos: Demonstrations | None) -> list[Finding]:
    if not demos:
        return []
    seen = demos.observation_names or [f"column {i}" for i in range(demos.observations.shape[1])]
    acted = demos.action_names or [f"action {i}" for i in range(demos.actions.shape[1])]

    def joined(words: Sequence[str]) -> str:
        return listed(range(len(words)), words)

    targets = list(enumerate(settings.relative_actions or []))
    parts = {
        "also sees {}": joined([f"{seen[i]} - {seen[j]}" for i, j in settings.differences or []]),
        "takes as angles {}": joined(
            [
                *(seen[i] for i in settings.angles or []),
                *(acted[i] for i in settings.action_angles or []),
            ]
        ),
        "ignores {}": listed(settings.ignored_columns or [], seen),
        "treats {}": joined(
            [f"{acted[i]} as a change of {seen[j]}" for i, j in targets if j is not None]
        ),
    }
    text = "; ".join(phrase.format(words) for phrase, words in parts.items() if words)
    return [Finding("note", f"The learner {text}.")] if text else []
