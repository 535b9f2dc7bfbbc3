"""Discrete actions: the clone's score and the last policy's, over 50 episodes.

Acrobot's demonstrator is scripted. The others are Stable-Baselines3's PPO agents, which are not
bundled: `--experts DIR` holds sb3-ppo-cartpole.zip and sb3-ppo-lunarlander.zip. The lander needs
Box2D.
"""

from pathlib import Path

import numpy as np
import typer
from studies import RESULTS
from tabulate_runs import Seeds, Tasks, recorded, store, trained

from mrfil_ray.envs import EnvRecipe
from mrfil_ray.policies.load import load_policy
from mrfil_ray.policies.rollout import Reference, evaluation_seeds, rollout

TASKS = {
    "cartpole": ("CartPole-v1", 1, 2500),
    "acrobot": ("Acrobot-v1", 1, 2500),
    "lunarlander": ("LunarLander-v3", 3, 10_000),
}
"""The environment, the number of demonstrations and the steps."""


def swing(observation: np.ndarray) -> int:
    return 2 if observation[5] > observation[4] / 2 else 0


def mean_return(name: str, policy: str | None) -> float:
    """Of random actions if there is no policy."""
    rng = np.random.default_rng(0)
    with EnvRecipe(name).make() as env:
        act = load_policy(policy, env) if policy else lambda *_: env.env_spec.random_action(rng)
        return float(np.mean([sum(rollout(env, act, s).rewards) for s in evaluation_seeds(50)]))


def main(
    task: Tasks = None,
    seed: Seeds = None,
    out: Path = Path("runs/discrete"),
    experts: Path = Path(),
) -> None:
    for name in task or TASKS:
        env, count, steps = TASKS[name]
        expert = "discrete:swing" if name == "acrobot" else str(experts / f"sb3-ppo-{name}.zip")
        reference = Reference(mean_return(env, expert), mean_return(env, None))
        for number in seed or range(3):
            folder = out / f"{name}-{number}"
            given = {"env": env, "demos": recorded(folder, env, expert, count, number)}
            trained(folder / "run", given | {"seed": number, "steps": steps, "eval_episodes": 0})
            row = {
                policy: round(reference.score(mean_return(env, f"{folder}/run/{file}.onnx")), 3)
                for policy, file in {"clone": "bc", "last": "last"}.items()
            }
            store(RESULTS / "discrete.csv", name, number, [row])


if __name__ == "__main__":
    typer.run(main)
