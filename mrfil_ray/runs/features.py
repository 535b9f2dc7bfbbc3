"""Settling what a run's learner sees and says, and telling the user."""

from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

from mrfil_ray.agents.methods import METHODS
from mrfil_ray.data import Demonstrations
from mrfil_ray.data.wording import Finding, listed
from mrfil_ray.envs import EnvSpec
from mrfil_ray.errors import UserError
from mrfil_ray.settings.features import MOST_CHUNK, FeatureSettings
from mrfil_ray.settings.run import RunSettings

LIMITS = ("switches", "action_range", "max_action_change")
OF_COLUMNS = ("differences", "relations", "angles", "quaternions", "ignored_columns")
PER_ACTION = ("relative_actions", "action_range", "max_action_change")

chosen: WeakKeyDictionary[Demonstrations, dict[str, dict[str, Any]]] = WeakKeyDictionary()
"""A sweep's trials share their demonstrations, and with them the choice."""


def settle_features(
    settings: RunSettings, demos: Demonstrations | None, env: EnvSpec
) -> RunSettings:
    if env.discrete and settings.discrete_actions is None:
        settings = settings.model_copy(update={"discrete_actions": env.discrete})
    check(settings, demos, env)
    reads_actions = (
        demos and demos.has_actions and not getattr(settings, "observations_only", False)
    )
    if not (demos and reads_actions and METHODS[settings.algo].chooses_features):
        return settings
    from mrfil_ray.agents.feature_choice import choose_features  # It loads torch.

    if settings.termination == "success" and settings.directed is None and demos.consecutive:
        settings = settings.model_copy(update={"directed": True})  # However it winds on the way.
    given = {name: getattr(settings, name) for name in FeatureSettings.model_fields}
    longest = 0 if settings.state_noise else longest_chunk(settings)
    if (key := repr((given, longest))) not in (known := chosen.setdefault(demos, {})):
        known[key] = choose_features(settings, demos.episodes, env.low, env.high, longest)
    return settings.model_copy(update=known[key])


def longest_chunk(settings: RunSettings) -> int:
    """0 where there can be no memory. An expert's labels, and smoothing, are for single steps."""
    method = METHODS[settings.algo]
    if not method.remembers or getattr(settings, "sensor_noise", None):
        return 0
    return 1 if method.learns_from == "labels" else MOST_CHUNK


def check(settings: RunSettings, demos: Demonstrations | None, env: EnvSpec) -> None:
    given = {
        name: value for name in FeatureSettings.model_fields if (value := getattr(settings, name))
    }
    check_discrete(settings, given.pop("discrete_actions", []), env)
    for name, value in given.items():
        if name not in LIMITS and not (demos and (demos.has_actions or name in OF_COLUMNS)):
            raise UserError(f"{name} needs demonstrations with actions to take its scales from.")
        if name in PER_ACTION and len(value) != len(env.low):
            raise UserError(f"{name} has {len(value)} values. Give one per action: {len(env.low)}.")
    named = {
        "differences": [column for pair in settings.differences or [] for column in pair],
        "relations": [i for one, terms in settings.relations or [] for i in (one, *dict(terms))],
        "quaternions": [first + 3 for first in settings.quaternions or []],
        "switches": [action for action, *_ in settings.switches or []],
    }
    for name in ("angles", "ignored_columns", "relative_actions", "action_angles", *named):
        count = len(env.low) if name in ("action_angles", "switches") else env.states
        columns = named.get(name, given.get(name, []))
        if (last := max((column or 0 for column in columns), default=0)) >= count:
            raise UserError(f"{name} names column {last}, but they count from 0 to {count - 1}.")
    for i, pair in enumerate(settings.action_range or []):
        if pair and not max(pair[0], env.low[i]) <= min(pair[1], env.high[i]):
            raise UserError(
                f"action_range leaves action {i} no value within its bounds, {env.low[i]:g} to "
                f"{env.high[i]:g}. Give the least first."
            )
    if demos and set(settings.left_out_episodes or []) >= set(range(len(demos.ends))):
        raise UserError("left_out_episodes leaves no demonstration.")
    check_state(settings, demos)


def check_discrete(settings: RunSettings, actions: list[int], env: EnvSpec) -> None:
    if odd := set(actions) - set(env.discrete):
        raise UserError(f"discrete_actions names action {min(odd)}, whose space is not discrete.")
    relative = [i for i, to in enumerate(settings.relative_actions or []) if to is not None]
    if both := set(actions) & {*relative, *(settings.action_angles or [])}:
        raise UserError(f"Action {min(both)} is discrete, so it cannot be relative or an angle.")


def check_state(settings: RunSettings, demos: Demonstrations | None) -> None:
    chunk = settings.chunk or 1
    if settings.memory is False and (chunk > 1 or any(settings.max_action_change or [])):
        raise UserError(
            "chunk and max_action_change need a `state` input, which memory=false bars."
        )
    if settings.algo == "fail" and any(getattr(settings, name) for name in LIMITS):
        raise UserError(f"fail cannot keep to {', '.join(LIMITS)}. Choose another method.")
    if not settings.memory and chunk == 1:
        return
    if chunk > longest_chunk(settings):
        able = ", ".join(name for name, method in METHODS.items() if method.remembers)
        raise UserError(
            f"memory and chunk are for {able}, without sensor_noise. dagger takes no chunk."
        )
    if demos and (demos.episodes.thinned or demos.lengths.max() < chunk + 10):
        raise UserError("memory and chunk need unthinned demonstrations, well over a chunk long.")


def describe_features(settings: FeatureSettings, demos: Demonstrations | None) -> list[Finding]:
    if not demos:
        return []
    seen = demos.observation_names or [f"column {i}" for i in range(demos.observations.shape[1])]
    acted = demos.action_names or [f"action {i}" for i in range(demos.actions.shape[1])]

    def joined(words: Sequence[str]) -> str:
        return listed(range(len(words)), words)

    targets = list(enumerate(settings.relative_actions or []))
    ranges = [(i, pair) for i, pair in enumerate(settings.action_range or []) if pair]
    rates = [(i, most) for i, most in enumerate(settings.max_action_change or []) if most]
    parts = {
        "also sees {}": joined([f"{seen[i]} - {seen[j]}" for i, j in settings.differences or []]),
        "relates {}": joined(
            [f"{seen[i]} to {listed(dict(terms), seen)}" for i, terms in settings.relations or []]
        ),
        "takes as angles {}": joined(
            [
                *(seen[i] for i in settings.angles or []),
                *(acted[i] for i in settings.action_angles or []),
            ]
        ),
        "takes either sign of the quaternion from {}": listed(settings.quaternions or [], seen),
        "ignores {}": listed(settings.ignored_columns or [], seen),
        "treats {}": joined(
            [f"{acted[i]} as a change of {seen[j]}" for i, j in targets if j is not None]
        ),
        "keeps to the two values of {}": joined([acted[i] for i, *_ in settings.switches or []]),
        "goes one way round, and so leaves out the episodes {}": joined(
            list(map(str, settings.left_out_episodes or []))
        ),
        "smooths {}": "out its sensors' noise" * bool(getattr(settings, "sensor_noise", None)),
        "remembers {}": "the last step" * bool(settings.memory),
        "decides {} actions at once": str(settings.chunk) * ((settings.chunk or 1) > 1),
        "keeps {}": joined([f"{acted[i]} within {a:.3g} to {b:.3g}" for i, (a, b) in ranges]),
        "changes {} a step": joined([f"{acted[i]} by at most {most:.3g}" for i, most in rates]),
    }
    text = "; ".join(phrase.format(words) for phrase, words in parts.items() if words)
    return [Finding("note", f"The learner {text}.")] if text else []
