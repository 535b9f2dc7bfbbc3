"""Steps to a success rate of 0.9, with and without a scripted operator who steps in.

It needs the `arms` extra. Each run's snapshots are measured with nobody helping.
"""

from pathlib import Path

import typer
from arms import STEPS
from studies import RESULTS
from success import mean_result
from tabulate_runs import Seeds, Tasks, steps_to, store, trained

from mrfil_ray.policies.load import OnnxPolicy
from mrfil_ray.runs.folder import RunFolder
from mrfil_ray.tasks import FOLDER

SLOWEST = ["basketball", "stick-pull"]


def curve(alone: Path, run: Path) -> dict[int, float]:
    files = {0: run / "bc.onnx"} | {int(path.stem): path for path in run.glob("snapshots/*.onnx")}
    with RunFolder(alone).plan().recipe.make() as env:
        policies = {step: OnnxPolicy(files[step].read_bytes()).on(env) for step in sorted(files)}
        return {step: mean_result("", env, policy) for step, policy in policies.items()}


def main(task: Tasks = None, seed: Seeds = None, out: Path = Path("runs/arms")) -> None:
    for number in seed or range(3):
        for name in task or SLOWEST:
            own = {"seed": number, "eval_episodes": 0}
            alone, helped = (out / kind / f"{name}-{number}" for kind in ("tasks", "helped"))
            trained(alone, own | {"task": name, "steps": STEPS})
            given = {"env": "arm_variants:Helped-v0", "env_args": {"name": name}}
            given |= {"demos": str(FOLDER / f"{name}.npz"), "steps": STEPS // 2}
            row = {"share": round(trained(helped, own | given)["intervention_share"], 3)}
            for kind, run in {"alone": alone, "helped": helped}.items():
                print(name, number, kind, rates := curve(alone, run))
                row |= {kind: steps_to(0.9, rates), f"{kind}_at_5000": rates[STEPS // 2]}
            store(RESULTS / "corrections.csv", name, number, [row])


if __name__ == "__main__":
    typer.run(main)
