"""A method's agent and its environment without Ray, for machines that have only torch."""

from dataclasses import replace
from pkgutil import resolve_name
from typing import Any

import numpy as np
import torch

from mrfil_ray.data.decisions import Decisions
from mrfil_ray.data.episodes import Episodes, Source
from mrfil_ray.nets.compute import computing, stream
from mrfil_ray.nets.normaliser import Normaliser
from mrfil_ray.nets.policy import Policy, make_actor
from mrfil_ray.policies.load import OnnxPolicy, load_policy
from mrfil_ray.policies.rollout import Rollout, evaluation_seeds, rollout
from mrfil_ray.runs.export import export_policy, export_sampler
from mrfil_ray.runs.plan import prepare

AGENTS = {
    "mrfil": "mrfil.agent:make_mrfil",
    "bc": "bc.agent:BC",
    "sam": "sam.agent:SAM",
    "sac": "sac.expert:Expert",
    "dagger": "dagger.agent:DAgger",
    "mobile": "mobile.agent:MobILE",
}


class Bare:
    def __init__(self, device: str, **given: Any) -> None:
        self.plan, recorded = prepare(given)
        self.settings = settings = self.plan.settings
        self.device, self.decisions, spec = device, Decisions(settings), self.plan.env_spec
        demos = self.decisions.of_demos(recorded.episodes if recorded else Episodes.empty())
        kind = resolve_name(f"mrfil_ray.agents.{AGENTS[settings.algo.partition('-')[0]]}")
        torch.zeros(1, device=device)  # Only a device that is in use gets seeded.
        with self.computing("agent"), torch.device(device):
            normaliser = Normaliser(spec.states, spec.low, spec.high, settings)
            if len(demos):
                normaliser.fit(demos)
            self.agent = kind(settings, normaliser, make_actor(normaliser, settings), demos)
        self.exploring = Policy(normaliser, self.agent.actor)
        self.policy = Policy(normaliser, self.agent.exported_actor)
        self.env = self.plan.recipe.make()
        self.expert = self.plan.expert and load_policy(self.plan.expert, self.env)
        self.observation = self.env.reset(seed=settings.seed)[0]
        self.steps, self.episode, self.state = 0, 0, []

    def computing(self, *place: int | str) -> Any:
        settings, on_cpu = self.settings, self.device == "cpu"
        seed = stream(settings.seed, *place)
        return computing(seed, 1, settings.bfloat16 and on_cpu, settings.graphs)

    def fit_reward(self) -> None:
        """The reward-model actor's part."""
        if hasattr(self.agent, "ensemble"):
            with self.computing("reward"):
                self.agent.ensemble.fit()

    def pretrain(self) -> None:
        for name, phase in self.agent.phases().items():
            with self.computing(name):
                phase(lambda share: None)

    def take(self) -> Episodes:
        """A round of steps."""
        env, rows = self.env, []
        policy = OnnxPolicy(export_sampler(self.exploring, env.env_spec), self.steps)
        policy.state = self.state
        lost = self.agent.is_lost() and env.elapsed > 0
        for _ in range(self.settings.round_steps):
            before, time = self.observation, env.elapsed
            action = policy(before, time)
            self.observation, reward, ended, cut, _ = env.step(action)
            outcome = env.success if (ended or cut) and env.success is not None else -1
            cut, lost = cut or lost, False
            row = before, action, self.observation, ended, cut and not ended, self.episode, time
            rows.append((*row, Source.LEARNER, int(outcome), reward))
            if ended or cut:
                self.observation, self.episode = env.reset()[0], self.episode + 1
        self.state, steps = policy.state, Episodes(*map(np.array, zip(*rows, strict=True)))
        if not self.expert:
            return steps
        return replace(steps, labels=np.array([self.expert(row, 0) for row in steps.observations]))

    def learn(self, steps: Episodes) -> None:
        rows = self.decisions.add(steps)
        own = rows.rewards if getattr(self.settings, "task_reward", 0) else None
        if self.settings.algo != "sac":
            rows = replace(rows, rewards=None, task_rewards=own)
        with self.computing("learn", self.steps):
            self.agent.remember(rows)
            self.metrics = self.agent.learn(len(steps))
        self.steps += len(steps)

    def train(self, until: int) -> None:
        while self.steps < until:
            self.learn(self.take())

    def play(self, episodes: int) -> list[Rollout]:
        policy = OnnxPolicy(export_policy(self.policy, self.plan.env_spec))
        with self.plan.recipe.make() as env:
            return [rollout(env, policy, seed) for seed in evaluation_seeds(episodes)]
