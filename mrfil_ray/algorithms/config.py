"""The RLlib config that every method shares."""

import copy
import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.utils.from_config import NotProvided

from mrfil_ray import algorithms
from mrfil_ray.agents.agent import Agent
from mrfil_ray.agents.methods import METHODS, check_names, method, resolve
from mrfil_ray.algorithms.device import uses_gpu
from mrfil_ray.algorithms.learner import AgentLearner
from mrfil_ray.algorithms.module import Act, Observe, PolicyModule
from mrfil_ray.algorithms.ray_private import registered_env
from mrfil_ray.algorithms.refusals import refuse_idle_options, refuse_on_the_clock
from mrfil_ray.algorithms.runner import JournalRunner, SpacesOnly
from mrfil_ray.envs.given import ONE_PROCESS, Instance, uncopied
from mrfil_ray.errors import UserError
from mrfil_ray.runs.collector import Journal
from mrfil_ray.runs.folder import RunFolder
from mrfil_ray.runs.plan import Plan
from mrfil_ray.runs.runner_process import RunnerProcess
from mrfil_ray.settings.run import absolute

ALIASES = {
    "gamma": "gamma",
    "lr": "actor_lr",
    "seed": "seed",
    "evaluation_duration": "eval_episodes",
}
"""RLlib's own options that are settings of ours."""
HANDLED = {
    *ALIASES,
    *("env", "env_config", "evaluation_interval"),
    *("settings", "out", "resume", "plan", "folder", "head_start"),
}


class HeadStart(NamedTuple):
    """From the command line, which clones without Ray for `bc` and for a step on the clock."""

    runner: RunnerProcess
    start_ray: Callable[[], None]


def alias(theirs: str) -> Any:
    """RLlib's option as a view of our setting. The config stores only what was given this way."""

    def read(config: ImitationConfig) -> Any:
        given = vars(config)[theirs]
        return config.in_force(ALIASES[theirs]) if given is None else given

    return property(read, lambda config, value: vars(config).update({theirs: value}))


def observe(env: Any, spaces: Any = None, device: Any = None) -> Observe:
    return Observe()


def act(env: Any, spaces: Any) -> Act:
    return Act()


class ImitationConfig(AlgorithmConfig):
    """`imitation(...)` takes every setting in docs/settings.md by name."""

    algo: ClassVar[str]
    agent_class: ClassVar[Callable[..., Agent]]
    module_class: ClassVar[type[PolicyModule]] = PolicyModule

    gamma, lr, seed = alias("gamma"), alias("lr"), alias("seed")
    evaluation_duration = alias("evaluation_duration")

    def __init__(self, algo_class: Any = None) -> None:
        name = METHODS[self.algo].config.removesuffix("Config")
        super().__init__(algo_class=algo_class or getattr(algorithms, name))
        self.settings: dict[str, Any] = {"algo": self.algo}
        self.out: str | None = None
        self.resume = False
        self.plan: Plan | None = None
        self.folder: RunFolder | None = None
        self.head_start: HeadStart | None = None
        vars(self).update(dict.fromkeys(ALIASES))
        self.env_runners(
            num_env_runners=0,
            env_runner_cls=JournalRunner,
            env_to_module_connector=observe,
            module_to_env_connector=act,
            add_default_connectors_to_env_to_module_pipeline=False,
            add_default_connectors_to_module_to_env_pipeline=False,
            episodes_to_numpy=False,
        )
        self.fault_tolerance(restart_failed_env_runners=False)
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
        if "from_runs" in settings:
            settings["from_runs"] = absolute(settings["from_runs"])
        for name in settings.keys() & {"env", "expert"}:
            settings[name] = uncopied(settings[name])
        self.settings = self.settings | settings
        if settings.get("device") == "cuda":  # Tune reserves this for each trial.
            self.learners(num_gpus_per_learner=self.num_gpus_per_learner or 1)
        self.out = self.out if out is None else str(Path(out).resolve())
        self.resume = self.resume if resume is None else resume
        return self

    def environment(self, env: Any = NotProvided, **options: Any) -> Self:
        """`env` may also be an instance, or a function that makes one."""
        super().environment(env if env is NotProvided else uncopied(env), **options)
        return self

    def training(self, **options: Any) -> Self:
        """Also takes our settings."""
        theirs = options.keys() & inspect.signature(AlgorithmConfig.training).parameters
        super().training(**{name: options.pop(name) for name in theirs})
        return self.imitation(**options)

    def update_from_dict(self, config_dict: Mapping[str, Any]) -> Self:
        """RLlib would accept a misspelt key in silence."""
        known = self.to_dict().keys() | vars(self).keys()
        ours = {k: v for k, v in config_dict.items() if k not in known and not k.startswith("_")}
        super().update_from_dict({k: v for k, v in config_dict.items() if k not in ours})
        return self.imitation(
            **{k: v for k, v in ours.items() if k not in ("stdout_file", "stderr_file")}
        )

    def in_force(self, name: str) -> Any:
        """A setting's value, or None while the data or a stored run has yet to settle it."""
        if name in self.settings:
            return self.settings[name]
        algo = self.settings["algo"]
        if self.resume or (name == "gamma" and METHODS[algo].adapts):
            return None
        return getattr(resolve({"algo": algo}), name, None)

    def given(self) -> dict[str, Any]:
        """The settings, with what was said through RLlib's own methods."""
        if self.plan:
            raise UserError(
                "This config belongs to an algorithm that is built. Build from the original one, "
                "or use from_checkpoint."
            )
        given = dict(self.settings)
        said = [(theirs, ours, vars(self)[theirs]) for theirs, ours in ALIASES.items()]
        said += [("env", "env", self.env), ("env_config", "env_args", self.env_config or None)]
        if self.evaluation_interval:
            every = given.get("report_every", resolve({"algo": given["algo"]}).report_every)
            said.append(("evaluation_interval", "eval_every", self.evaluation_interval * every))
        for theirs, ours, value in said:
            if value is None:
                continue
            if given.get(ours) not in (None, value):
                raise UserError(
                    f"{ours} is given twice: as {given[ours]} by name, and as {value} through "
                    f"RLlib's option {theirs}. Keep one."
                )
            given[ours] = value
        if self.evaluation_interval:  # RLlib's default number of episodes goes with its interval.
            given.setdefault("eval_episodes", AlgorithmConfig().evaluation_duration)
        if isinstance(self.env, str):
            given["env"] = registered_env(self.env) or self.env
        return given

    def validate(self) -> None:
        if not (self.plan or self.in_evaluation):  # RLlib derives those from a checked one.
            refuse_idle_options(self, HANDLED)
            self.given()
        checked = copy.copy(self)
        vars(checked)["evaluation_duration"] = 1  # Ours may be unsettled or 0, which RLlib's can't.
        super(ImitationConfig, checked).validate()

    def bound(self, plan: Plan, folder: RunFolder) -> Any:
        """A copy that shows the values in use."""
        config: Any = self.copy(copy_frozen=False)
        settings = plan.settings
        config.settings, config.plan, config.folder = settings.model_dump(), plan, folder
        vars(config).update(dict.fromkeys(ALIASES))
        config.env, config.env_config = self.env or settings.env, settings.env_args
        config.evaluation_interval = None  # RLlib would evaluate by it, beside eval_every.
        if self.num_env_runners and isinstance(plan.recipe.factory, Instance):
            raise UserError(ONE_PROCESS)
        if settings.control_hz:
            refuse_on_the_clock(self)
        on_gpu = uses_gpu(settings.device, self.local_gpu_idx)
        config.num_gpus_per_learner = (self.num_gpus_per_learner or 1) if on_gpu else 0
        return config

    def for_rllib(self) -> Any:
        """A copy of a bound config for RLlib to build its env runners and Learner from."""
        config: Any = self.copy(copy_frozen=False)
        plan, folder = config.plan, config.folder
        config.env, config.env_config = lambda _: Journal(plan, folder.transitions), {}
        if plan.settings.control_hz:
            config.env, config.disable_env_checking = lambda _: SpacesOnly(plan.env_spec), True
        # Given a seed, RLlib seeds the whole process, and has torch use its slower algorithms.
        config.settings["seed"] = None
        config.freeze()
        return config

    def get_default_rl_module_spec(self) -> RLModuleSpec:
        return RLModuleSpec(self.module_class, model_config={"plan": self.plan})

    def get_default_learner_class(self) -> type[AgentLearner]:
        return AgentLearner
