"""What the benchmarks of a day with a rig share: the mock arm's task, and its success rate."""

from pathlib import Path

from choice import TASKS

from mrfil_ray.envs import EnvRecipe
from mrfil_ray.policies.rollout import Reference
from mrfil_ray.runs.stage import Stage, measure

ARM = TASKS["arm"] | {"eval_episodes": 0}
STEPS, EPISODES = 3000, 200


def success_rates(run: Path) -> dict[str, float]:
    """Of each of its policies, on the arm at full speed and from starts that no run has used."""
    stage = Stage(EnvRecipe(ARM["env"]), Reference(None, None))
    files = {"clone": "bc.onnx", "last": "last.onnx", "handed_back": "policy.onnx"}
    return {
        name: measure(str(run / file), stage, EPISODES)["success_rate"]
        for name, file in files.items()
    }
