"""Records the bundled tasks from a folder of ONNX experts and their tasks.json.

python tools/record_tasks.py EXPERTS
"""

import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import yaml

from mrfil_ray.data.readers.npz import to_d4rl
from mrfil_ray.data.record import episodes, gather, spread_of
from mrfil_ray.envs import EnvRecipe
from mrfil_ray.policies.load import load_policy
from mrfil_ray.policies.rollout import evaluation_seeds, rollout
from mrfil_ray.tasks import FOLDER, PAPER_NOISE

PAPER_TASKS = ("hopper", "walker2d", "halfcheetah", "ant")
HEADER = "# Written by tools/record_tasks.py. See docs/runs.md.\n"


def main(experts: Path) -> None:
    table = {}
    for name, task in json.loads((experts / "tasks.json").read_text()).items():
        table[name] = {k: task[k] for k in ("env", "env_args", "expert_return", "random_return")}
        recipe, spread = EnvRecipe(task["env"], task["env_args"]), None
        for suffix in ("", "-noisy") if name in PAPER_TASKS else ("",):
            with recipe.make() as env:
                expert = load_policy(str(experts / f"{name}.onnx"), env)
                demos = gather(episodes(env, expert, task["episodes"], seed=0))
                if suffix:
                    returns = [sum(rollout(env, expert, s).rewards) for s in evaluation_seeds(50)]
                    table[name]["noisy_expert_return"] = round(np.mean(returns))
            kept = to_d4rl(replace(demos, clean_spread=spread).thinned(task["keep_one_in"]))
            np.savez_compressed(FOLDER / f"{name}{suffix}.npz", **kept)
            print(name + suffix, demos.lengths.tolist(), demos.mean_return)
            spread = spread_of(demos)
            recipe = replace(recipe, noise=list(PAPER_NOISE * spread))
    (FOLDER / "tasks.yaml").write_text(HEADER + yaml.safe_dump(table, sort_keys=False))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
