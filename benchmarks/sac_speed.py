"""Steps a second of `--algo sac`, Stable-Baselines3's SAC and RLlib's, on one core.

All have two layers of 256, batches of 256 and one update per step of Hopper-v5.
"""

import os
import tempfile
import time
from collections.abc import Callable

import torch
from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from stable_baselines3 import SAC

from mrfil_ray.algorithms import SACExpertConfig
from mrfil_ray.nets.compute import computing

ENV, WIDTH, BATCH, WARM_UP = "Hopper-v5", 256, 256, 500
ACTOR, CRITIC = (2 * BATCH * WIDTH * (WIDTH + ends) for ends in (11 + 6, 14 + 1))
OPERATIONS = 4 * ACTOR + 12 * CRITIC
"""In the matrix products of one update, forward and backward."""


def rate(work: Callable[[], float]) -> float:
    """What `work` returns, per CPU second, once it has run before."""
    work()
    began = time.process_time()
    return work() / (time.process_time() - began)


def ours(bfloat16: bool) -> float:
    with tempfile.TemporaryDirectory() as out:
        given = {"warmup_steps": WARM_UP, "report_every": 750, "bfloat16": bfloat16}
        algo = SACExpertConfig().environment(ENV).imitation(out=out, **given).build_algo()
        try:
            return rate(lambda: -algo.state.env_steps + algo.train()["env_steps"])
        finally:
            algo.stop()


def baselines() -> float:
    model = SAC("MlpPolicy", ENV, learning_starts=WARM_UP, batch_size=BATCH, device="cpu")
    return rate(
        lambda: -model.num_timesteps + model.learn(750, reset_num_timesteps=False).num_timesteps
    )


def rllib() -> float:
    # Its critics fuse two encoders. These sizes give them as many weights as ours, and its actor
    # half as many.
    sizes = DefaultModelConfig(
        fcnet_hiddens=[WIDTH // 2], fusionnet_hiddens=[], head_fcnet_hiddens=[WIDTH]
    )
    config = SACConfig().environment(ENV).rl_module(model_config=sizes)
    config.training(
        train_batch_size_per_learner=BATCH,
        num_steps_sampled_before_learning_starts=BATCH,
        replay_buffer_config={"type": "EpisodeReplayBuffer", "capacity": 10**6},
    )
    config.reporting(min_sample_timesteps_per_iteration=100, min_time_s_per_iteration=0)
    algo, counts = config.build_algo(), [0]

    def iteration() -> float:
        counts.append(algo.train()["num_env_steps_sampled_lifetime"])
        return counts[-1] - counts[-2]

    try:
        iteration(), iteration()
        return rate(iteration)
    finally:
        algo.stop()


def products(bfloat16: bool) -> float:
    """Operations a second in products of the size that an update is made of."""
    x, weight = torch.randn(BATCH, WIDTH), torch.randn(WIDTH, WIDTH)
    with computing(0, 1, bfloat16):
        return rate(lambda: sum(2 * WIDTH * (x @ weight).numel() for _ in range(1000)))


os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
torch.set_num_threads(1)
own = {bfloat16: ours(bfloat16) for bfloat16 in (True, False)}
others = {"Stable-Baselines3": baselines(), "RLlib": rllib()}
for bfloat16, speed in own.items():
    ratios = (f"{speed / other:.1f} times {name}" for name, other in others.items())
    share = speed * OPERATIONS / products(bfloat16)
    print(f"{bfloat16=}: {speed:.0f} steps/s, {', '.join(ratios)}, {share:.0%} of the product rate")
