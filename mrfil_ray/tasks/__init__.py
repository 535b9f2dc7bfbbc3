"""The bundled tasks: an environment, demonstrations and reference returns."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import yaml

from mrfil_ray.errors import UserError
from mrfil_ray.settings.parsing import suggest

FOLDER = Path(__file__).parent
PAPER_NOISE = 0.2


@cache
def table(name: str) -> dict[str, dict[str, Any]]:
    return dict(yaml.safe_load((FOLDER / f"{name}.yaml").read_bytes()))


def tasks() -> dict[str, dict[str, Any]]:
    return table("tasks") | table("arms")


def with_task(given: dict[str, Any]) -> dict[str, Any]:
    """`given`, with its task's settings beneath it and `demos` left to `task_demos`."""
    name = given.get("task")
    if name is None:
        return given
    if not isinstance(name, str) or name not in tasks():
        raise UserError(f"Unknown task '{name}'. {suggest(name, tasks())}")
    if name in table("arms") and not all(map(find_spec, ("metaworld", "gymnasium_robotics"))):
        raise UserError(f"The task {name} needs the `arms` extra. In a clone, run `make arms`.")
    task = tasks()[name]
    if given.get("env") not in (None, task["env"]):
        raise UserError(f"The task {name} runs on {task['env']}. Give a task or an env, not both.")
    own = given.get("env_args") or {}
    args = task["env_args"] | own if isinstance(own, dict) else own
    given = given | {"env": task["env"], "env_args": args}
    if "expert_return" not in task:
        return given  # Its measure is the success rate.
    if args != task["env_args"] or given.get("max_episode_steps"):
        return given  # The reference returns were measured on the unchanged environment.
    expert = task["noisy_expert_return" if is_noisy(given) else "expert_return"]
    return {"expert_return": expert, "random_return": task["random_return"]} | given


def is_noisy(given: dict[str, Any]) -> bool:
    """Whether the task was also recorded, and its expert measured, under the noise asked for."""
    return (
        given.get("state_noise") == PAPER_NOISE
        and given.get("state_noise_scale", "relative") == "relative"
        and "noisy_expert_return" in tasks()[given["task"]]
    )


def task_demos(given: dict[str, Any]) -> Path:
    return FOLDER / f"{given['task']}{'-noisy' if is_noisy(given) else ''}.npz"
