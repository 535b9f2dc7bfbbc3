"""Records benchmarks/demos/ from a folder of ONNX experts. No default was tuned on these files.

python benchmarks/record.py EXPERTS
"""

import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from studies import AMPLE, DEMOS, LOCOMOTION, ROOT

from mrfil_ray.data import Demonstrations, load_demos
from mrfil_ray.data.readers.npz import to_d4rl
from mrfil_ray.data.record import episodes, gather, spread_of
from mrfil_ray.envs import EnvRecipe
from mrfil_ray.policies.load import load_policy
from mrfil_ray.tasks import PAPER_NOISE, task_demos, tasks

EXPERTS = Path(sys.argv[1])


def record(
    task: str, count: int = 4, jitter: float = 0.0, contacts: bool = False, noisy: bool = False
) -> Demonstrations:
    """`jitter` is noise on the actions. With `contacts`, the expert is not shown them."""
    facts, rng = tasks()[task], np.random.default_rng(1)
    recipe = EnvRecipe(facts["env"], facts["env_args"])
    with recipe.make() as own:
        expert = load_policy(str(EXPERTS / f"{task}.onnx"), own)

    def act(seen: np.ndarray, t: int) -> np.ndarray:
        action = expert(seen[: own.env_spec.states], t)
        return (action + rng.normal(0, jitter, action.shape)).astype(np.float32)

    spread = spread_of(load_demos(task_demos({"task": task}))) if noisy else None
    noise = list(PAPER_NOISE * spread) if noisy else None
    with replace(recipe, args={} if contacts else recipe.args, noise=noise).make() as env:
        return replace(gather(episodes(env, act, count, seed=1)), clean_spread=spread)


def packed(demos: Demonstrations) -> dict[str, np.ndarray]:
    """Each observation once, and in 16 bits where noise drowns the rounding."""
    arrays = to_d4rl(demos)
    if not demos.consecutive:
        return arrays
    last, ends = demos.ends - 1, demos.ends
    final = arrays.pop("next_observations")[last]
    kind = np.float32 if demos.clean_spread is None else np.float16
    arrays["observations"] = np.insert(demos.observations, ends, final, 0).astype(kind)
    arrays["actions"] = np.insert(demos.actions, ends, 0, 0).astype(kind)
    arrays["rewards"] = np.insert(arrays["rewards"], ends, 0)
    return arrays | {name: np.insert(arrays[name], last, 0) for name in ("terminals", "timeouts")}


def save(name: str, demos: Demonstrations) -> None:
    np.savez_compressed(ROOT / DEMOS / f"{name}.npz", **packed(demos))
    print(f"{name}: {demos}, mean return {demos.mean_return:.0f}")


save("walker2d-jitter", record("walker2d", jitter=0.1))
save("halfcheetah-jitter", record("halfcheetah", jitter=0.1))
save("ant-contacts", record("ant", contacts=True))
recorded = json.loads((EXPERTS / "tasks.json").read_text())
for task in LOCOMOTION:
    save(f"{task}-sixteen", record(task, 16).thinned(recorded[task]["keep_one_in"]))
for task, count in AMPLE.items():
    save(f"{task}-ample", record(task, count, noisy=True))
