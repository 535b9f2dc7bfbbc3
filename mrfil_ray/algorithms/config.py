"""The RLlib config that every method shares."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core.rl_module.rl_module import RLModuleSpec

from mrfil_ray import algorithms
from mrfil_ray.agents.agent import Agent
from mrfil_ray.agents.methods import METHODS, check_names, method, resolve
from mrfil_ray.algorithms.learner import AgentLearner
from mrfil_ray.algorithms.module import Act, Observe, PolicyModule
from mrfil_ray.algorithms.ray_private import registered_env
from mrfil_ray.algorithms.runner import JournalRunner
from mrfil_ray.errors import UserError
from mrfil_ray.runs.collector import Journal
from mrfil_ray.runs.folder import RunFolder
from mrfil_ray.runs.opening import check_device
from mrfil_ray.runs.plan import Plan

RLLIB_NAMES = {"gamma": "gamma", "lr": "actor_lr", "seed": "seed"}
"""RLlib's own options that are settings of ours."""


class Default(float):
    """A value of RLlib's that the user has not set. A preset may have another."""


class ImitationConfig(AlgorithmConfig):
    """`imitation(...)` takes every setting in docs/settings.md by name."""

    algo: ClassVar[str]
    agent_class: ClassVar[Callable[..., Agent]]
    module_class: ClassVar[type[PolicyModule]] = PolicyModule

    def __init__(self, algo_class: Any = None) -> None:
        name = METHODS[self.algo].config.removesuffix("Config")
        super().__init__(algo_class=algo_class or getattr(algorithms, name))
        self.settings: dict[str, Any] = {"algo": self.algo}
        self.out: str | None = None
        self.resume = False
        self.plan: Plan | None = None
        self.folder: RunFolder | None = None
        defaults = resolve({"algo": self.algo})
        for theirs in ("gamma", "lr"):
            value = getattr(defaults, RLLIB_NAMES[theirs], getattr(self, theirs))
            setattr(self, theirs, Default(value))
        self.num_env_runners = 0
        self.placement_strategy = "STRICT_PACK"
        self.min_sample_timesteps_per_iteration = 0
        self.log_sys_usage = False

    def imitation(
        self, *, out: str | Path | None = None, resume: bool | None = None, **settings: Any
    ) -> Self:
        """`out` is the run's folder. `demos` may also be arrays or a DataFrame."""
        algo = settings.get("algo", self.settings["algo"])
        if method(algo).config != METHODS[self.algo].config:
            raise UserError(f"{algo} is not a preset of {self.algo}. Use {method(algo).config}.")
        check_names(settings, algo)
        for name in ("demos", "expert"):  # Tune runs each trial in another folder.
            if isinstance(path := settings.get(name), str | Path) and Path(path).exists():
                settings[name] = str(Path(path).resolve())
        self.settings = self.settings | settings
        self.out = self.out if out is None else str(Path(out).resolve())
        self.resume = self.resume if resume is None else resume
        return self

    def training(self, **options: Any) -> Self:
        """Our settings. RLlib's others would have no effect here, so they are refused."""
        kept = ("gamma", "lr", "model", "optimizer", "learner_config_dict")
        super().training(**{name: options.pop(name) for name in kept if name in options})
        return self.imitation(**options)

    def update_from_dict(self, config_dict: Mapping[str, Any]) -> Self:
        """RLlib would accept a misspelt key in silence."""
        known = self.to_dict().keys() | vars(self).keys()
        ours = {k: v for k, v in config_dict.items() if k not in known and not k.startswith("_")}
        super().update_from_dict({k: v for k, v in config_dict.items() if k not in ours})
        return self.imitation(
            **{k: v for k, v in ours.items() if k not in ("stdout_file", "stderr_file")}
        )

    def given(self) -> dict[str, Any]:
        """The settings, with what was said through RLlib's own methods."""
        given, fresh = dict(self.settings), type(self)()
        for theirs, ours in RLLIB_NAMES.items():
            if not isinstance(value := getattr(self, theirs), Default | None):
                given[ours] = value
        if self.env is not None:
            given["env"] = (isinstance(self.env, str) and registered_env(self.env)) or self.env
        if self.env_config:
            given["env_args"] = dict(self.env_config)
        if self.evaluation_duration != fresh.evaluation_duration or self.evaluation_interval:
            given.setdefault("eval_episodes", self.evaluation_duration)
        if self.evaluation_interval:
            every = given.get("report_every", resolve({"algo": given["algo"]}).report_every)
            given.setdefault("eval_every", self.evaluation_interval * every)
        return given

    def validate(self) -> None:
        super().validate()
        if self.num_learners or self.num_envs_per_env_runner != 1:
            raise UserError(
                "Learning runs in the algorithm's own process, with one environment per runner. "
                "Leave num_learners at 0 and num_envs_per_env_runner at 1."
            )
        if self.evaluation_duration_unit != "episodes":
            raise UserError("Evaluation runs whole episodes. Leave evaluation_duration_unit alone.")

    def bound(self, plan: Plan, folder: RunFolder) -> Any:
        """A copy that RLlib can build from: the plan, spelt out in RLlib's options."""
        config: Any = self.copy(copy_frozen=False)
        config.settings, config.plan, config.folder = {"algo": plan.settings.algo}, plan, folder
        config.env, config.env_config = lambda _: Journal(plan, folder.transitions), {}
        config.seed = config.evaluation_interval = None  # The plan has them.
        check_device(plan)
        on_gpu = plan.settings.device != "cpu" and torch.cuda.is_available()
        config.num_gpus_per_learner = (self.num_gpus_per_learner or 1) if on_gpu else 0
        config.env_runners(
            env_runner_cls=JournalRunner,
            env_to_module_connector=lambda env, spaces, device: Observe(),
            module_to_env_connector=lambda env, spaces: Act(),
            add_default_connectors_to_env_to_module_pipeline=False,
            add_default_connectors_to_module_to_env_pipeline=False,
            episodes_to_numpy=False,
        )
        config.fault_tolerance(restart_failed_env_runners=False)
        return config

    def get_default_rl_module_spec(self) -> RLModuleSpec:
        return RLModuleSpec(self.module_class, model_config={"plan": self.plan})

    def get_default_learner_class(self) -> type[AgentLearner]:
        return AgentLearner
