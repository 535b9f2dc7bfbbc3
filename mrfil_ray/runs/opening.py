"""Starting a run in a folder, or going on with the one that is there."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock, Timeout

from mrfil_ray.envs import EnvRecipe
from mrfil_ray.errors import UserError
from mrfil_ray.runs.folder import FORMAT_VERSION, RunFolder, plain
from mrfil_ray.runs.journal import count_rows
from mrfil_ray.runs.plan import Material, Plan, Visit, check_clock, prepare, split_given, visited
from mrfil_ray.runs.runner_process import CLOSING_S, RUNNER_LOCK

MAY_CHANGE = (
    "steps",
    "eval_episodes",
    "eval_every",
    "choice_steps",
    "until_success",
    "trust_demos",
    "expert_return",
    "random_return",
    "report_every",
    "checkpoint_seconds",
    "learn_between_episodes",
    "control_hz",
    "step_timeout",
    "reset_timeout",
    "restarts",
    "device",
    "graphs",
    "threads",
    "expert",
)


def open_run(
    folder: RunFolder, given: Mapping[str, Any], resume: bool, runner_visit: Visit = EnvRecipe.visit
) -> Plan:
    if resume and folder.exists:
        with locked(folder):
            return resumed(folder, given, None, runner_visit)
    if resume and not (given.get("env") or given.get("task")):
        raise UserError(f"There is no run to resume in {folder.path}.")
    folder.check_free()
    plan, demos = prepare(given, None, runner_visit)
    check_device(plan)
    folder.create(plan, demos)
    return plan


def check_device(plan: Plan) -> None:
    if plan.settings.device == "cuda":
        import torch

        if not torch.cuda.is_available():
            raise UserError("device is cuda, but torch sees no GPU. Give --set device=auto.")


@contextmanager
def locked(folder: RunFolder, patience: float = 2) -> Iterator[None]:
    """Held while a process trains. The system lets go of it when that process dies."""
    held = acquire(
        folder.path / ".lock", patience, f"Another process is training in {folder.path}."
    )
    try:
        # The env runner of a process that was killed may still be closing the environment.
        if (path := folder.path / RUNNER_LOCK).exists():
            acquire(path, CLOSING_S, f"An env runner is still acting in {folder.path}.").release()
        yield
    finally:
        held.release()


def acquire(path: Path, patience: float, otherwise: str) -> BaseFileLock:
    lock = FileLock(path, timeout=patience, thread_local=False)
    try:
        lock.acquire()
    except Timeout:
        raise UserError(f"{otherwise} Stop it first.") from None
    return lock


def resumed(
    folder: RunFolder,
    given: Mapping[str, Any],
    cache: dict[str, Material] | None = None,
    runner_visit: Visit = EnvRecipe.visit,
) -> Plan:
    stored = folder.plan()
    old = plain(stored.settings.model_dump())
    given = {
        name: value
        for name, value in given.items()
        if not isinstance(value, str) or value != "auto" or name in MAY_CHANGE
    }
    settings, source, factory, expert = split_given({"algo": old["algo"], **given})
    new = plain(settings.model_dump())
    for name in given.keys() - {*MAY_CHANGE, "demos", "env_args"}:
        if new[name] is not None and new[name] != old.get(name):
            raise UserError(
                f"The run in {folder.path} has {name}={old.get(name)}, not {new[name]}. "
                "Resume it as it was, or start another with a new --out."
            )
    plan = folder.plan({name: new[name] for name in given if name in MAY_CHANGE})
    args = plan.recipe.args | (given.get("env_args") or {})
    plan = replace(plan, recipe=replace(plan.recipe, args=args, factory=factory))
    plan = replace(plan, expert=expert or plan.expert)
    check_clock(plan.settings, factory)
    if isinstance(plan.expert, str) and plan.expert.endswith(" from Python>"):
        raise UserError(f"The expert of {folder.path} was given from Python. Give it again.")
    if factory is None and " from Python>" in f"{old['env']}{args}":
        raise UserError(f"The environment of {folder.path} was given from Python. Give it again.")
    if given.get("demos") is not None and stored.demos_digest:
        again = {**old, **given, "demos": source, "env": factory or old["env"], "env_args": args}
        again["from_runs"] = []  # The run has its own copy of them.
        digest = prepare(again, cache, runner_visit, stored.recipe.encoder)[0].demos_digest
        if digest != stored.demos_digest:
            raise UserError(
                f"These demonstrations differ from the ones that {folder.path} was started with. "
                "Leave out --demos to go on with its own copy, or start another run."
            )
    if (taken := count_rows(folder.transitions, plan)[0]) > plan.settings.steps:
        raise UserError(f"The run has taken {taken:,} steps already, more than --steps.")
    if plain(args) != old["env_args"]:
        plan = with_changed_args(plan, taken, given, runner_visit)
    if plan.settings != stored.settings or folder.config()["format_version"] != FORMAT_VERSION:
        folder.write_plan(plan, folder.config()["demos_copy"])
    return plan


def with_changed_args(
    plan: Plan, taken: int, given: Mapping[str, Any], runner_visit: Visit
) -> Plan:
    """The recipe has the new arguments, such as a renamed port. They may not change the spaces."""
    env_spec = visited(plan.recipe, lambda env: env.env_spec, runner_visit)
    changes: dict[str, Any] = {"env_args": plan.recipe.args}
    if plan.settings.task and "expert_return" not in given:  # They were another environment's.
        changes |= {"expert_return": None, "random_return": None}
    earlier = {"until_step": taken, "env_args": plan.settings.env_args}
    return replace(
        plan,
        settings=plan.settings.model_copy(update=changes),
        env_spec=env_spec,
        earlier_env_args=[*plan.earlier_env_args, earlier],
    )
