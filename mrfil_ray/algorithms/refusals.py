"""RLlib's options and calls that have no effect here, and what to do instead.

An option works only if it is listed as working, so one that a later RLlib adds is refused too.
"""

import re
from collections.abc import Callable
from typing import Any, NoReturn

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.utils import force_list

from mrfil_ray.errors import UserError

RUNNER_HOOKS = {
    *("on_environment_created", "on_sample_end"),
    *("on_episode_created", "on_episode_start", "on_episode_step", "on_episode_end"),
}
CALLED_HOOKS = {"on_algorithm_init", "on_train_result", *RUNNER_HOOKS}
WORKING = {
    *("num_env_runners", "num_cpus_per_env_runner", "custom_resources_per_env_runner"),
    *("validate_env_runners_after_construction", "env_runner_health_probe_timeout_s"),
    *("num_cpus_for_main_process", "custom_resources_for_main_process", "placement_strategy"),
    *("num_cpus_per_learner", "num_gpus_per_learner", "local_gpu_idx"),
    *("metrics_num_episodes_for_smoothing", "log_level", "log_sys_usage", "disable_env_checking"),
    *("callbacks_class", *(f"callbacks_{hook}" for hook in CALLED_HOOKS)),
}
"""RLlib's options that it acts on itself."""
BOOKKEEPING = {"simple_optimizer", "_prior_exploration_config", "_is_atari", "_validate_config"}
"""RLlib writes these itself."""
REASONS = {
    "^callbacks_": "That hook is never called. on_train_result gets each evaluation's results.",
    "connector|filter|normalize|clip_(actions|rewards)|_space$|env_runner_cls": (
        "The exported policy holds all that lies between observation and action. To change "
        "either, wrap the environment, and record the demonstrations through that wrapper."
    ),
    "eval": "Evaluation runs whole episodes of the exported policy: see eval_episodes, eval_every.",
    "^(input|output|offline|prelearner)": (
        "Demonstrations come from imitation(demos=...), and steps are kept in the run's folder."
    ),
    "^polic|count_steps_by": "There is one agent, with one policy.",
    "model|rl_module_spec": "Each method builds its own networks: see the setting hidden.",
    "framework|enable_": "Only torch on RLlib's new API stack is supported.",
    "num_gpus": "The setting device says where the learner runs.",
    "num_learners|aggregator": "Learning runs in the algorithm's own process.",
    "num_envs_per|vectorize": "Each env runner has one environment: raise num_env_runners.",
    "^min_.*_per_iteration|rollout_fragment|batch_mode": (
        "The settings round_steps, report_every and learn_between_episodes pace a run."
    ),
    "restart|failure": "A fault stops the run, to be resumed. With control_hz, see restarts.",
    "": "Each method's own settings are in docs/settings.md. Give them with imitation(...).",
}
"""By a pattern in the option's name. The first that matches holds."""


def refuse_idle_options(config: AlgorithmConfig, handled: set[str]) -> None:
    """Raises for an option that differs from its default and is neither working nor `handled`."""
    defaults, values = type(config)().get_state(), config.get_state()
    changed = [
        name
        for name in values.keys() - WORKING - BOOKKEEPING - handled
        if (values[name] != defaults[name] if name in defaults else not name.startswith("_"))
    ]
    changed += [f"callbacks_{hook}" for hook in class_hooks(config) - CALLED_HOOKS]
    if changed:
        lines = (
            f"RLlib's option {name.strip('_')} is not supported. "
            + next(reason for pattern, reason in REASONS.items() if re.search(pattern, name))
            for name in sorted(changed)
        )
        raise UserError("\n".join(lines))


def class_hooks(config: AlgorithmConfig) -> set[str]:
    """Those that the config's callback classes override."""
    return {
        hook
        for kind in force_list(config.callbacks_class)
        for hook in vars(RLlibCallback)
        if hook.startswith("on_") and isinstance(kind, type)
        if getattr(kind, hook, None) not in (None, getattr(RLlibCallback, hook))
    }


def refuse_on_the_clock(config: AlgorithmConfig) -> None:
    hooks = class_hooks(config) | {h for h in RUNNER_HOOKS if getattr(config, f"callbacks_{h}")}
    if names := ["num_env_runners"] if config.num_env_runners else sorted(hooks & RUNNER_HOOKS):
        raise UserError(
            f"RLlib's option {names[0]} is not supported with control_hz. One env runner acts, "
            "in a process that does not load RLlib."
        )


def refusing(reason: str) -> Callable[..., Any]:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise UserError(f"This call of RLlib's is not supported. {reason}")

    return refuse


class RefusedCalls:
    """Methods of RLlib's Algorithm that would fail obscurely, or do half of what they say."""

    set_weights = set_state = refusing(
        "RLlib's state lacks the critics, models, optimisers and steps. "
        "Use save_to_path and restore_from_path."
    )
    from_state = refusing("Use from_checkpoint.")
    add_module = remove_module = add_policy = remove_policy = refusing("There is one policy.")
    get_policy = compute_single_action = compute_actions = refusing(
        "Use get_module().forward_inference, or run policy.onnx from the run's folder."
    )
    export_model = export_policy_model = export_policy_checkpoint = refusing(
        "save_to_path() brings policy.onnx in the run's folder up to date."
    )
    evaluate_offline = refusing("Use evaluate(), which runs episodes.")
