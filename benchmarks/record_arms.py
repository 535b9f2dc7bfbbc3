"""Records the bundled arm tasks from scripted experts. It needs the `arms` extra.

python benchmarks/record_arms.py
"""

import numpy as np
import yaml
from operators import FETCH, METAWORLD, fetch_script, script, successes

from mrfil_ray.data.readers.npz import to_d4rl
from mrfil_ray.envs import EnvRecipe
from mrfil_ray.policies.load import Policy
from mrfil_ray.policies.rollout import evaluation_seeds, rollout
from mrfil_ray.tasks import FOLDER

NAMES = "pick-place push peg-insert-side assembly hammer box-close basketball stick-pull"
HEADER = "# Written by benchmarks/record_arms.py. See docs/runs.md.\n"


def record(name: str, recipe: EnvRecipe, expert: Policy, count: int) -> dict[str, object]:
    demos = successes(recipe, expert, count, 10 * count)
    np.savez_compressed(FOLDER / f"{name}.npz", **to_d4rl(demos))
    with recipe.make() as env:
        played = [rollout(env, expert, seed) for seed in evaluation_seeds(50)]
    print(name, demos.lengths.tolist(), "expert:", np.mean([each.success for each in played]))
    return {"env": recipe.id, "env_args": recipe.args}


def main() -> None:
    table = {}
    for name in NAMES.split():
        recipe = EnvRecipe(METAWORLD, {"name": name})
        table[name] = record(name, recipe, script(name), 5)
    recipe = EnvRecipe(FETCH)
    table["fetch-pick-and-place"] = record("fetch-pick-and-place", recipe, fetch_script, 10)
    (FOLDER / "arms.yaml").write_text(HEADER + yaml.safe_dump(table, sort_keys=False))


if __name__ == "__main__":
    main()
