"""The `imitation` package's BC and GAIL (Gleave et al., 2022), on the bundled demonstrations.

    make rival

Their settings are the defaults of the package's own scripts, with its running normalisation.
"""

import tempfile
import time
from typing import Any

import numpy as np
import torch
import typer
from imitation.algorithms.adversarial.gail import GAIL
from imitation.algorithms.bc import BC
from imitation.data.types import Transitions
from imitation.policies.base import FeedForward32Policy, NormalizeFeaturesExtractor
from imitation.rewards.reward_nets import BasicRewardNet, NormalizedRewardNet
from imitation.util import logger
from imitation.util.networks import RunningNorm
from page import write_page
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv
from studies import LOCOMOTION, RESULTS
from success import mean_result
from tabulate_runs import Seeds, store

from mrfil_ray.policies.rollout import evaluation_seeds, rollout
from mrfil_ray.runs.plan import Plan, prepare

BC_BATCHES = 10_000
GAIL_STEPS = {"gait": 25 * 2048, "arm": 10 * 2048}
"""Whole rounds, of twice the steps that `mrfil` is given."""
NORMALISED = {"features_extractor_class": NormalizeFeaturesExtractor}


def result(task: str, plan: Plan, policy: Any) -> float | None:
    """As ours are measured: a gait's score over ten episodes, or an arm's success rate over 50."""

    def act(observation: np.ndarray, step: int) -> np.ndarray:
        return policy.predict(observation, deterministic=True)[0]

    with plan.recipe.make() as env:
        if task not in LOCOMOTION:
            return mean_result(task, env, act)
        played = [rollout(env, act, seed) for seed in evaluation_seeds(10)]
    return plan.reference.score(float(np.mean([sum(each.rewards) for each in played])))


def compared(task: str, seed: int, folder: str) -> dict[str, Any]:
    plan, recorded = prepare({"task": task, "algo": "gail"})
    assert recorded
    rows, log = recorded.episodes, logger.configure(folder, [])
    columns = rows.observations, rows.actions, np.full(len(rows), {}), rows.next_observations
    demos = Transitions(*map(np.array, (*columns, rows.terminals)))
    env = DummyVecEnv([plan.recipe.make])
    spaces = {"observation_space": env.observation_space, "action_space": env.action_space}

    torch.manual_seed(seed)
    clone = FeedForward32Policy(**spaces, lr_schedule=lambda _: 0, **NORMALISED)
    rates = {"l2_weight": 3e-5, "optimizer_kwargs": {"lr": 4e-4}}
    rng = np.random.default_rng(seed)
    cloning = BC(**spaces, rng=rng, policy=clone, demonstrations=demos, custom_logger=log, **rates)
    cloning.train(n_batches=BC_BATCHES, progress_bar=False)

    began = time.monotonic()
    learner = PPO(FeedForward32Policy, env, seed=seed, policy_kwargs=NORMALISED)
    discriminator = BasicRewardNet(**spaces, normalize_input_layer=RunningNorm)
    GAIL(
        demonstrations=demos,
        demo_batch_size=min(1024, len(demos)),
        venv=env,
        gen_algo=learner,
        reward_net=NormalizedRewardNet(discriminator, RunningNorm),
        n_disc_updates_per_round=4,
        allow_variable_horizon=True,
        custom_logger=log,
        log_dir=folder,
    ).train(GAIL_STEPS["gait" if task in LOCOMOTION else "arm"])
    seconds = round(time.monotonic() - began)
    env.close()
    figures = {"bc": result(task, plan, clone), "gail": result(task, plan, learner.policy)}
    return figures | {"steps": learner.num_timesteps, "seconds": seconds}


def main(tasks: list[str], seed: Seeds = None) -> None:
    torch.set_num_threads(1)
    for number in seed or range(3):
        for task in tasks:
            with tempfile.TemporaryDirectory() as folder:
                store(RESULTS / "rival.csv", task, number, [compared(task, number, folder)])
    write_page()


if __name__ == "__main__":
    typer.run(main)
