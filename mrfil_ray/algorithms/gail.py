"""GAIL on RLlib's own PPO, with the discriminator's reward in place of the environment's."""

import math
from typing import Any

import numpy as np
import torch
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.columns import Columns
from ray.rllib.core.distribution.torch.torch_distribution import TorchDiagGaussian
from ray.rllib.core.rl_module.apis import ValueFunctionAPI

from mrfil_ray.agents.gail import agent as gail
from mrfil_ray.agents.gail.settings import GAILSettings
from mrfil_ray.algorithms.base import ImitationAlgorithm
from mrfil_ray.algorithms.config import ImitationConfig
from mrfil_ray.algorithms.learner import AgentLearner
from mrfil_ray.algorithms.module import Columnar, PolicyModule
from mrfil_ray.algorithms.runner import SampleRequest
from mrfil_ray.data.episodes import Episodes, Source
from mrfil_ray.errors import RunError
from mrfil_ray.nets.metrics import Metrics
from mrfil_ray.nets.mlp import MLP
from mrfil_ray.nets.optim import AdamW
from mrfil_ray.runs.folder import RunFolder
from mrfil_ray.runs.plan import Plan
from mrfil_ray.runtime import load_triton
from mrfil_ray.settings import RunSettings

load_triton()  # Before the env runner opens the environment.

LOSSES = {"policy_loss": "actor_loss", "vf_loss": "critic_loss", "entropy": "entropy"}


class PPOModule(PolicyModule, ValueFunctionAPI):
    """PPO works on the Gaussian before its tanh, with one spread for all states."""

    def setup(self) -> None:
        super().setup()
        self.action_dist_cls = TorchDiagGaussian
        self.critic = MLP([self.normaliser.obs_size, *self.plan.settings.hidden, 1])
        with torch.no_grad():
            weight, bias = self.exploration.actor.net.layers[-1]
            weight.mul_(0.01)[:, self.normaliser.action_size :] = 0
            bias.zero_()[:, self.normaliser.action_size :] = -0.5

    def gaussian(self, batch: Columnar) -> tuple[torch.Tensor, torch.Tensor]:
        mean = self.exploration.actor.net(self.normaliser.obs(batch[Columns.OBS]))[
            :, : self.normaliser.action_size
        ]
        return mean, self.exploration.actor.net.layers[-1][1][
            :, self.normaliser.action_size :
        ].expand_as(mean)

    def _forward_train(self, batch: Columnar, **kwargs: Any) -> Columnar:
        return {Columns.ACTION_DIST_INPUTS: torch.cat(self.gaussian(batch), 1)}

    def _forward_exploration(self, batch: Columnar, **kwargs: Any) -> Columnar:
        mean, log_std = self.gaussian(batch)
        noise = torch.randn_like(mean)
        raw = torch.addcmul(mean, log_std.exp(), noise)
        return {
            Columns.ACTIONS: raw,
            Columns.ACTIONS_FOR_ENV: self.played(self.exploration, raw.tanh(), batch),
            Columns.ACTION_DIST_INPUTS: torch.cat([mean, log_std], 1),
            Columns.ACTION_LOGP: -(0.5 * noise.square() + log_std + math.log(2 * math.pi) / 2).sum(
                1
            ),
        }

    def compute_values(self, batch: Columnar, embeddings: Any = None) -> torch.Tensor:
        return self.critic(self.normaliser.obs(batch[Columns.OBS]))[:, 0]


class GAILLearner(AgentLearner, PPOTorchLearner):
    compute_loss_for_module = PPOTorchLearner.compute_loss_for_module  # type: ignore[assignment]

    def configure_optimizers_for_module(self, module_id: str, config: Any = None) -> None:
        module: Any = self.module[module_id].unwrapped()
        params = [*module.exploration.actor.parameters(), *module.critic.parameters()]
        with torch.device(self.device):
            stored = AdamW(params, config.lr)
        self.ppo = torch.nn.ModuleDict({"critic": module.critic, "optimiser": stored})
        # RLlib steps a torch optimiser. Its moments are those that checkpoints hold.
        optimiser = torch.optim.AdamW(params, config.lr, weight_decay=0, fused=True)
        for i, p in enumerate(params):
            optimiser.state[p] = {name: each[i] for name, each in stored.moments.items()}
        self.register_optimizer(module_id=module_id, optimizer=optimiser, params=params)

    def start_agent(self, settings: RunSettings) -> None:
        super().start_agent(settings)
        self.agent.add_module("ppo", self.ppo)  # So that checkpoints hold it.


class GAILConfig(ImitationConfig, PPOConfig):
    algo = "gail"
    agent_class = gail.GAIL
    module_class = PPOModule

    def bound(self, plan: Plan, folder: RunFolder) -> Any:
        config, settings = super().bound(plan, folder), plan.settings
        assert isinstance(settings, GAILSettings)
        config.gamma, config.lambda_, config.lr = (
            settings.gamma,
            settings.gae_lambda,
            settings.actor_lr,
        )
        config.clip_param, config.use_kl_loss, config.grad_clip = settings.ppo_clip, False, 1.0
        config.grad_clip_by, config.log_gradients = "global_norm", False
        return config

    def get_default_learner_class(self) -> type[GAILLearner]:
        return GAILLearner


def stretches(episode: Any, kept: np.ndarray) -> list[Any]:
    """Each run of `kept` steps as an episode, which PPO takes as cut off where the run ends."""
    if kept.all():
        return [episode]
    bounds = np.flatnonzero(np.diff(kept, prepend=False, append=False)).reshape(-1, 2)
    return [episode[start:end] for start, end in bounds.tolist()]


class GAIL(ImitationAlgorithm):
    config_class = GAILConfig

    def request(self, request: SampleRequest) -> SampleRequest:
        return request._replace(keep_episodes=True)

    def learn(self, steps: Episodes, episodes: list[Any], earned: int) -> Metrics:
        """PPO needs the densities that it acted with: interventions and stored steps skip it."""
        metrics, settings = super().learn(steps, episodes, earned), self.learner.agent.settings
        own = steps.source == Source.LEARNER
        enough = len(steps) >= min(settings.batch_size, settings.round_steps)
        if not (episodes and enough and own.any()):
            return metrics
        with self.learner.computing("ppo", self.state.env_steps):
            edges, parts = np.cumsum([len(episode) for episode in episodes])[:-1], []
            rewards = np.split(self.learner.agent.scaled_rewards(), edges)
            for episode, new, kept in zip(episodes, rewards, np.split(own, edges), strict=True):
                episode.set_rewards(new_data=list(new))
                parts += stretches(episode, kept)
            (results,) = self.learner_group.update(
                episodes=[part.to_numpy() for part in parts],
                num_epochs=settings.ppo_epochs,
                minibatch_size=settings.batch_size,
                shuffle_batch_per_epoch=True,
            )
        losses = {
            ours: float(results[DEFAULT_MODULE_ID][theirs].peek())
            for theirs, ours in LOSSES.items()
        }
        if not np.isfinite(list(losses.values())).all():
            raise RunError(f"Learning diverged: PPO's losses are {losses}. Lower the rates.")
        return metrics | losses
