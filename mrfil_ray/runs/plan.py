"""Everything about a run that can be settled and checked before Ray starts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

from mrfil_ray.agents.methods import METHODS, CloningSettings, resolve
from mrfil_ray.agents.settling import settle_for_features, settle_method
from mrfil_ray.data import Demonstrations
from mrfil_ray.data.behaviour import ends_in_success
from mrfil_ray.data.findings import Finding, load_for, match_pauses
from mrfil_ray.data.record import spread_of
from mrfil_ray.envs import EnvRecipe, EnvSpec, FlatEnv
from mrfil_ray.envs.cameras import Encoder
from mrfil_ray.envs.flat import DEFAULT_TIME_LIMIT
from mrfil_ray.envs.given import ONE_PROCESS, Instance, name_of
from mrfil_ray.errors import UserError
from mrfil_ray.policies.load import load_policy
from mrfil_ray.policies.rollout import Reference
from mrfil_ray.runs.encoding import encoded, encoder_for
from mrfil_ray.runs.features import describe_features, settle_features
from mrfil_ray.runs.outcomes import most_episodes_to_show
from mrfil_ray.runs.sources import check_sources
from mrfil_ray.runtime import load_triton
from mrfil_ray.settings import DemoOptions, RunSettings
from mrfil_ray.tasks import task_demos, with_task

EVAL_EVERY = 2500
MOST_CHOICE_EPISODES = 50
"""That one policy runs to be compared with another."""
DATA_SETTINGS = (*DemoOptions.model_fields, "task", "env", "env_args", "demos", "max_episode_steps")
Visit = Callable[[EnvRecipe, Callable[[FlatEnv], Any]], Any]
"""`EnvRecipe.visit`, or the same in another process."""


@dataclass(frozen=True)
class Plan:
    """Settings with nothing left on `auto`, and the facts that follow from them."""

    settings: RunSettings
    recipe: EnvRecipe
    env_spec: EnvSpec
    demos_digest: str | None = None
    demos_return: float | None = None
    demos_names: Sequence[Sequence[str]] = ()
    """Of the observations' columns and the actions', where the recording has names."""
    earlier_env_args: list[dict[str, Any]] = field(default_factory=list)
    """Arguments that were changed on resuming, each with the step up to which they held."""
    findings: list[Finding] = field(default_factory=list)
    expert: Any = None
    """What `load_policy` takes, for a method that asks an expert."""

    @property
    def reference(self) -> Reference:
        return Reference(self.settings.expert_return, self.settings.random_return)

    @property
    def label_size(self) -> int:
        return len(self.env_spec.low) if METHODS[self.settings.algo].learns_from == "labels" else 0

    def evaluations(self) -> list[int]:
        """The steps at which to evaluate. After the tenth, each gap is a quarter of the way."""
        settings, marks, step = self.settings, [], 0
        if not settings.eval_episodes:
            return []
        while settings.eval_every and step < settings.steps:
            marks.append(step)
            done = step // settings.eval_every
            step += settings.eval_every * (1 if done < 10 else done // 4)
        return [*marks, settings.steps]

    @property
    def time_limit(self) -> int:
        return self.recipe.time_limit or self.env_spec.time_limit or DEFAULT_TIME_LIMIT

    @property
    def starts_as_cloned(self) -> bool:
        """Whether pre-training leaves the clone as it is, if there is one."""
        return not (self.settings.from_runs or getattr(self.settings, "mbsr_trains_actor", False))

    def of_method(self, algo: str) -> Plan:
        """Enough of a plan to read that method's journal in the same spaces."""
        return replace(self, settings=self.settings.model_copy(update={"algo": algo}))

    def evaluation_episodes(self) -> int:
        """Those that measure, in all. The clone and an earlier policy that is chosen add theirs."""
        settings, marks = self.settings, self.evaluations()
        moved = marks[:1] != [0] or not self.starts_as_cloned
        clones = (
            isinstance(settings, CloningSettings) and self.demos_digest and settings.algo != "bc"
        )
        clones = clones and getattr(settings, "bc_start", True)
        policies = len(marks) + bool(clones and moved) + bool(settings.steps)
        return policies * (settings.eval_episodes or 0)

    def most_choice_steps(self, with_tests: bool = True) -> int:
        """For the episodes that choose the policy, or test it against `until_success`."""
        settings, limit = self.settings, self.time_limit
        if not settings.eval_episodes or settings.algo == "bc":
            return 0
        if settings.choice_steps is not None:
            return settings.choice_steps
        steps = max(settings.steps, 2 * settings.eval_episodes * limit)
        rate = settings.until_success
        tests = most_episodes_to_show(rate) if rate and with_tests else 0
        return min(steps, 2 * MOST_CHOICE_EPISODES * limit) + tests * limit

    def most_evaluation_steps(self) -> int:
        return self.evaluation_episodes() * self.time_limit + self.most_choice_steps()


@dataclass(frozen=True)
class Material:
    """The part of a plan that trials on the same data share."""

    env_spec: EnvSpec
    demos: Demonstrations | None
    findings: list[Finding]
    encoder: bytes | None = None

    @cached_property
    def success(self) -> bool:
        return bool(self.demos and ends_in_success(self.demos))


class Given(NamedTuple):
    """Checked settings, and the objects that they can only name."""

    settings: RunSettings
    demos: Any
    factory: Any
    expert: Any


def split_given(given: Mapping[str, Any]) -> Given:
    values = dict(given)
    source, factory, expert = (values.get(name) for name in ("demos", "env", "expert"))
    if isinstance(source, str | Path):
        values["demos"] = str(source)
    elif source is not None:
        values["demos"] = f"<{type(source).__name__} in memory>"
    for name, unnamed in (("env", "factory"), ("expert", "expert")):
        if callable(values.get(name)):
            values[name] = f"<{name_of(values[name], unnamed)} from Python>"
    values = with_task(values)
    settings = resolve(values)
    if source is None and settings.task:
        source = task_demos(values)
    return Given(settings, source, factory if callable(factory) else None, expert)


def examine(settings: RunSettings, source: Any, expert: Any, env: FlatEnv) -> Material:
    if expert:
        load_policy(expert, env)
    if source is None:
        return Material(env.env_spec, None, [])
    _, demos, findings = load_for(source, env, settings)
    if errors := [finding.text for finding in findings if finding.level == "error"]:
        raise UserError(f"{settings.demos or settings.task}: {errors[0]}")
    if len(demos) < 10:
        raise UserError(f"{len(demos)} transitions are too few to learn from. Record 10 or more.")
    return Material(env.env_spec, demos, findings)


def with_encoding(material: Material, settings: RunSettings, encoder: bytes | None) -> Material:
    """From here on, cameras are columns like any others."""
    spec, demos, findings = material.env_spec, material.demos, material.findings
    if not spec.cameras:
        return material
    encoder = encoder or encoder_for(settings, demos)
    spec = replace(spec, encoded=Encoder(encoder).size)
    text = f"Encoded {', '.join(spec.cameras)} as {spec.encoded} columns, with {settings.encoder}."
    demos, more = match_pauses(encoded(demos, encoder), settings) if demos else (None, [])
    return Material(spec, demos, [*findings, Finding("note", text), *more], encoder)


def prepare(
    given: Mapping[str, Any],
    cache: dict[str, Material] | None = None,
    runner_visit: Visit = EnvRecipe.visit,
    encoder: bytes | None = None,
) -> tuple[Plan, Demonstrations | None]:
    """Raises a `UserError` for anything that cannot work. `encoder` is one to keep."""
    settings, source, factory, expert = split_given(given)
    needs = METHODS[settings.algo].learns_from
    if not settings.env:
        raise UserError("Nothing to train on. Give --task NAME, or --env ID with --demos PATH.")
    if needs == "labels" and not expert:
        raise UserError("dagger needs an expert to ask. Give --expert POLICY.")
    if source is None and needs in ("actions", "observations"):
        raise UserError(f"{settings.algo} needs demonstrations. Give --demos PATH.")
    check_clock(settings, factory)
    if settings.algo == "gail" or settings.encoder != "keypoints":
        load_triton()
    recipe = EnvRecipe(settings.env, settings.env_args, settings.max_episode_steps, None, factory)
    recipe = replace(recipe, control_hz=settings.control_hz)
    cache = {} if cache is None else cache
    key = repr(
        [
            str(source) if settings.task else None,
            settings.from_runs,
            *(getattr(settings, name, None) for name in (*DATA_SETTINGS, "expert", "encoder")),
        ]
    )
    if key not in cache:
        seen = visited(recipe, partial(examine, settings, source, expert), runner_visit)
        cache[key] = with_encoding(seen, settings, encoder)
    material = cache[key]
    demos, findings = material.demos, list(material.findings)
    if material.env_spec.discrete and not METHODS[settings.algo].discrete:
        able = ", ".join(name for name, method in METHODS.items() if method.discrete)
        raise UserError(f"{settings.algo} takes no discrete actions. These do: {able}.")

    if not (settings.max_episode_steps or material.env_spec.time_limit):
        limit = max(DEFAULT_TIME_LIMIT, 2 * int(demos.lengths.max()) if demos else 0)
        recipe = replace(recipe, time_limit=limit)
        text = f"The environment declares no time limit, so episodes are cut at {limit:,} steps"
        findings.append(Finding("note", f"{text} (see max_episode_steps)."))
    if settings.state_noise:
        recipe = replace(recipe, noise=state_noise(settings, material))
    if settings.termination == "auto" and material.success:
        text = "The demonstrations head for their end, so termination counts as success."
        findings.append(Finding("note", f"{text} If it is a fall, give --set termination=failure."))
    findings += [*unused(settings, given, source), *check_sources(settings, material.env_spec)]
    if needs == "reward":
        demos = None
    settings = settle_method(settle(settings, material), demos, given.keys())
    settings = settle_features(settings, demos, material.env_spec)
    settings = settle_for_features(settings, demos, given.keys())
    findings += describe_features(settings, demos)
    recipe = replace(recipe, expected=material.env_spec, encoder=material.encoder)
    plan = Plan(settings, recipe, material.env_spec, findings=findings, expert=expert)
    if demos:
        names = demos.observation_names, demos.action_names
        plan = replace(
            plan, demos_digest=demos.digest, demos_return=demos.mean_return, demos_names=names
        )
    return plan, demos


def visited(recipe: EnvRecipe, function: Callable[[FlatEnv], Any], runner_visit: Visit) -> Any:
    """On the clock, only the env runner's process opens the environment."""
    return runner_visit(recipe, function) if recipe.control_hz else recipe.visit(function)


def check_clock(settings: RunSettings, factory: Any) -> None:
    if settings.control_hz and settings.algo in ("gail", "fail"):
        raise UserError(
            f"{settings.algo} learns only from the steps of its present policy, so it has to take "
            "turns. Leave out control_hz, and consider learn_between_episodes."
        )
    if settings.control_hz and isinstance(factory, Instance):
        raise UserError(ONE_PROCESS)


def unused(settings: RunSettings, given: Mapping[str, Any], source: Any) -> list[Finding]:
    """What was given and will have no effect."""
    if METHODS[settings.algo].learns_from == "reward" and given.get("demos") is not None:
        text = (
            f"{settings.algo} learns from the environment's reward alone, and nothing from "
            f"{settings.demos}. To learn from demonstrations, leave out --algo."
        )
        return [Finding("warning", text)]
    if source is None and (names := [name for name in DemoOptions.model_fields if name in given]):
        return [Finding("warning", f"Without --demos, this has no effect: {', '.join(names)}.")]
    return []


def state_noise(settings: RunSettings, material: Material) -> list[float]:
    """Frames get none."""
    columns, none = material.env_spec.columns, [0.0] * material.env_spec.encoded
    if settings.state_noise_scale == "absolute":
        return [settings.state_noise] * columns + none
    if not material.demos:
        raise UserError(
            "Relative state noise is measured on demonstrations. Give --demos, or "
            "--set state_noise_scale=absolute."
        )
    return [settings.state_noise * float(s) for s in spread_of(material.demos)[:columns]] + none


def settle(settings: RunSettings, material: Material) -> RunSettings:
    """Give a value to each setting whose default depends on the task or the data."""
    values = dict[str, Any]()
    if settings.eval_episodes is None:
        values["eval_episodes"] = 10 if settings.task else 3
        if settings.from_runs and not settings.steps:
            values["eval_episodes"] = 0
    if settings.eval_every is None:
        values["eval_every"] = EVAL_EVERY if settings.task else 0
    if settings.termination == "auto":
        values["termination"] = "success" if material.success else "failure"
    return settings.model_copy(update=values)
