"""Records the bundled arm tasks from scripted experts. It needs the `arms` extra.

python tools/record_arms.py
"""

import warnings
from itertools import islice

import numpy as np
import yaml
from metaworld.policies import ENV_POLICY_MAP

from mrfil_ray.data.readers.npz import to_d4rl
from mrfil_ray.data.record import episodes, gather
from mrfil_ray.envs import EnvRecipe
from mrfil_ray.policies.load import Policy
from mrfil_ray.policies.rollout import evaluation_seeds, rollout
from mrfil_ray.tasks import FOLDER

METAWORLD = "pick-place push peg-insert-side assembly hammer box-close basketball stick-pull"
HEADER = "# Written by tools/record_arms.py. See docs/runs.md.\n"


def metaworld_expert(name: str) -> Policy:
    script = ENV_POLICY_MAP[f"{name}-v3"]()
    return lambda observation, step: script.get_action(observation.astype(float))


def fetch_expert(observation: np.ndarray, step: int) -> np.ndarray:
    """Hover over the block, go down, grasp it, and carry it to the goal."""
    goal, block, to_block = observation[3:6], observation[9:12], observation[12:15]
    distance, opening = np.linalg.norm(to_block), observation[15] + observation[16]
    if distance < 0.025 and opening < 0.06:
        return np.r_[8 * (goal - block), -1]
    if distance < 0.015:
        return np.r_[8 * to_block, -1]
    hover = 0.06 * (np.linalg.norm(to_block[:2]) > 0.015)
    return np.r_[8 * (to_block + np.array([0, 0, hover])), 1]


def record(name: str, recipe: EnvRecipe, expert: Policy, count: int) -> dict[str, object]:
    """Only successes are kept, as a demonstrator would."""
    with recipe.make() as env:
        kept = (each for each in episodes(env, expert, 10 * count, seed=0) if each["success"])
        demos = gather(list(islice(kept, count)))
        np.savez_compressed(FOLDER / f"{name}.npz", **to_d4rl(demos))
        played = [rollout(env, expert, seed) for seed in evaluation_seeds(50)]
    print(name, demos.lengths.tolist(), "expert:", np.mean([each.success for each in played]))
    return {"env": recipe.id, "env_args": recipe.args}


def main() -> None:
    warnings.simplefilter("ignore")  # Meta-World's scripts warn whenever an action is clipped.
    table = {}
    for name in METAWORLD.split():
        recipe = EnvRecipe("mrfil_ray.tasks.arms:MetaWorld-v0", {"name": name})
        table[name] = record(name, recipe, metaworld_expert(name), 5)
    recipe = EnvRecipe("gymnasium_robotics:FetchPickAndPlace-v4")
    table["fetch-pick-and-place"] = record("fetch-pick-and-place", recipe, fetch_expert, 10)
    (FOLDER / "arms.yaml").write_text(HEADER + yaml.safe_dump(table, sort_keys=False))


if __name__ == "__main__":
    main()
