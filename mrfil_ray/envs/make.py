"""Making a user's environment, the same in every process."""

import logging
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym

from mrfil_ray.envs.calls import watched
from mrfil_ray.envs.flat import FlatEnv
from mrfil_ray.envs.given import call_factory
from mrfil_ray.envs.spec import EnvSpec
from mrfil_ray.errors import UserError


@dataclass(frozen=True)
class EnvRecipe:
    """All that is needed to make the same environment again, in any process."""

    id: str
    args: dict[str, Any] = field(default_factory=dict)
    time_limit: int | None = None
    noise: list[float] | None = None
    """Standard deviation of the state noise, per column."""
    factory: Callable[..., gym.Env[Any, Any]] | None = None
    """An environment from Python: called with `args`, in place of `id`."""
    expected: EnvSpec | None = field(default=None, compare=False)
    """The spaces that it must have, once a run has stored them."""
    control_hz: float | None = None
    encoder: bytes | None = field(default=None, repr=False)
    """The ONNX model that turns its frames into columns."""

    def make(self, **extra: Any) -> FlatEnv:
        with watched("environment", "constructor"):
            env = self.raw(self.args | extra)
        try:
            return self.wrap(env)
        except BaseException:
            env.close()
            raise

    def wrap(self, env: gym.Env[Any, Any]) -> FlatEnv:
        flat = FlatEnv(env, self.time_limit, self.noise, self.control_hz, self.encoder)
        if self.expected:
            self.expected.check_same_spaces(flat.env_spec)
        return flat

    def visit(self, function: Callable[[FlatEnv], Any]) -> Any:
        """What `function` makes of the environment, which is open only meanwhile."""
        with self.make() as env:
            return function(env)

    def raw(self, args: dict[str, Any]) -> gym.Env[Any, Any]:
        known = gym.registry.get(self.id)
        if known and "mujoco" in str(known.entry_point):
            import mujoco

            # MuJoCo would print its warnings and write them to a file in the current folder.
            mujoco.set_mju_user_warning(logging.getLogger("mujoco").info)
        if self.time_limit and not self.factory:
            args = args | {"max_episode_steps": self.time_limit}
        try:
            if self.factory:
                return call_factory(self.factory, args)
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                return gym.make(self.id, disable_env_checker=True, **args)
        except (gym.error.Error, ImportError) as error:
            raise UserError(
                f"Cannot make the environment '{self.id}': {str(error).rstrip('.')}. "
                "For your own, write module:Id, with the module in the current folder or installed."
            ) from None
        except (Exception, SystemExit) as error:
            cause = str(error).split(" was raised from the environment creator")[0]
            raise UserError(
                f"The environment '{self.id}' failed to start with the arguments {self.args}: "
                f"{type(error).__name__}: {cause}"
            ) from error
