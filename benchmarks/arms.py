"""Arms, rigs and people's demonstrations: the clone, the last policy and the one handed back.

It needs the `arms` extra, and `people` needs gym-pusht too:

    .venv-arms/bin/python benchmarks/arms.py tasks
"""

from collections.abc import Callable
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from arm_variants import Reframed
from choice import TASKS
from operators import CAMERA, METAWORLD, Sloppy, script, successes
from page import write_page
from studies import ARM_ABLATIONS, ARMS, DEMOS, HARD_ARMS
from success import mean_result
from tabulate_runs import Seeds, Tasks, store, trained

from mrfil_ray.data.readers import npz
from mrfil_ray.envs import EnvRecipe
from mrfil_ray.policies.load import OnnxPolicy, Policy
from mrfil_ray.runs.folder import RunFolder
from mrfil_ray.tasks import FOLDER, table

STEPS = 10_000
FILES = {"clone": "bc.onnx", "last": "last.onnx", "handed_back": "policy.onnx"}
PUSHT = {"env": "gym_pusht:gym_pusht/PushT-v0", "env_args": {"obs_type": "state"}}
DOOR = {"env": "gymnasium_robotics:AdroitHandDoor-v1", "max_episode_steps": 300}
UNSEEN = "faucet-open plate-slide drawer-open window-close handle-pull push-wall peg-unplug-side"
"""No default was tuned on these."""
SEEN = "push assembly pick-place coffee-push plate-slide sweep-into"
"""Through a camera. The encoder was not tuned on the last two."""
ENCODERS = {"resnet18": "timm/resnet18.a1_in1k", "dinov2": "facebook/dinov2-small"}

STUDIES = "tasks sam ablation untold unseen sloppy reframed rigs people cameras encoders"
Study = StrEnum("Study", STUDIES)
Given = dict[str, Any]


def recorded(out: Path, env: str, name: str, count: int, operator: Policy) -> Given:
    if not (path := out / f"{name}.npz").exists():
        out.mkdir(parents=True, exist_ok=True)
        npz.write(successes(EnvRecipe(env, {"name": name}), operator, count, 20 * count), path)
    return {"env": env, "env_args": {"name": name}, "demos": str(path)}


def in_camera_frame(policy: Policy) -> Policy:
    return lambda observation, step: policy(Reframed.in_world(observation), step)


def runs(study: Study, out: Path, people: Path) -> dict[str, Callable[[], Given]]:
    """Each task's settings. Demonstrations are recorded only when these are asked for."""

    def each(names: Any, given: Callable[[str], Given]) -> dict[str, Callable[[], Given]]:
        return {name: partial(given, name) for name in names}

    def scripted(names: str, env: str, count: int, change: Callable[[Policy], Policy]) -> Any:
        return each(names.split(), lambda n: recorded(out, env, n, count, change(script(n))))

    def bundled(name: str) -> Given:
        return {"task": name, "steps": 5000 if name.startswith("fetch") else STEPS}

    def untold(name: str) -> Given:
        given = {"env": "arm_variants:Untold-v0", "env_args": {"name": name}}
        return given | {"demos": str(FOLDER / f"{name}.npz")}

    def rig(name: str) -> Given:
        own = {"env": f"mock_rigs:{name.title()}-v0", "demos": f"{DEMOS}/{name}.csv"}
        return TASKS.get(name, own) | {"steps": 3000}

    filmed = scripted(SEEN, CAMERA, 10, lambda policy: policy)

    def encoded(name: str) -> Given:
        task, encoder = name.split("+")
        return filmed[task]() | {"algo": "bc", "encoder": ENCODERS[encoder]}

    def ablated(name: str) -> Given:
        task, part = name.split("+")
        return bundled(task) | ARM_ABLATIONS[part]

    humans = {
        "pusht": PUSHT | {"demos": str(people / "pusht.npz")},
        "pusht-50": PUSHT | {"demos": str(people / "pusht.npz"), "demo_episodes": 50},
        "door": DOOR | {"demos": str(people / "adroit-door.npz")},
    }
    return {
        "tasks": each(table("arms"), bundled),
        "sam": each(table("arms"), lambda name: bundled(name) | {"algo": "sam-bc"}),
        "ablation": each([f"{t}+{part}" for part in ARM_ABLATIONS for t in HARD_ARMS], ablated),
        "untold": each(["pick-place", "basketball"], untold),
        "unseen": scripted(UNSEEN, METAWORLD, 5, lambda policy: policy),
        "sloppy": scripted("pick-place assembly hammer", METAWORLD, 8, partial(Sloppy, seed=0)),
        "reframed": scripted("pick-place push", "arm_variants:Reframed-v0", 5, in_camera_frame),
        "rigs": each(["reach", "servo", "parked", "wrist", "arm"], rig),
        "people": each(humans, lambda name: humans[name] | {"steps": 25_000}),
        "cameras": filmed,
        "encoders": each([f"{task}+{name}" for task in filmed for name in ENCODERS], encoded),
    }[study]


def measured(task: str, run: Path) -> dict[str, float]:
    models = {name: (run / file).read_bytes() for name, file in FILES.items()}
    with RunFolder(run).plan().recipe.make() as env:
        found = {m: mean_result(task, env, OnnxPolicy(m).on(env)) for m in set(models.values())}
    return {name: found[model] for name, model in models.items()}


def main(
    studies: list[Study],
    task: Tasks = None,
    seed: Seeds = None,
    out: Path = Path("runs/arms"),
    people: Annotated[Path, typer.Option(help="Holds pusht.npz and adroit-door.npz.")] = Path(),
) -> None:
    for study in studies:
        for number in seed or range(3):
            for name, given in runs(study, out / study, people).items():
                if task and name not in task:
                    continue
                run, own = out / study / f"{name}-{number}", {"seed": number, "eval_episodes": 0}
                summary = trained(run, {"steps": STEPS} | given() | own)
                row = measured(name, run) | {"seconds": round(summary["wall_s"])}
                store(ARMS, f"{study}/{name}", number, [row])
    write_page()


if __name__ == "__main__":
    typer.run(main)
