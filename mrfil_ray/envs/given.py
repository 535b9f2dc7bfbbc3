"""Environments and experts that are given from Python, as objects."""

import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import gymnasium as gym

from mrfil_ray.errors import UserError

ONE_PROCESS = (
    "An environment instance cannot move to the process of an env runner. "
    "Give a function that makes it."
)


@dataclass(frozen=True)
class Uncopied:
    """RLlib deep-copies its config, and the user's object may hold a port, a lock or a count."""

    __wrapped__: Any

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.__wrapped__(*args, **kwargs)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


class Instance(Uncopied):
    """A factory that always gives the same environment, which stays the user's to close."""

    def __call__(self, *args: Any, **kwargs: Any) -> gym.Env[Any, Any]:
        if kwargs:
            raise UserError("an instance takes none. Give a function that makes the environment.")
        return KeptOpen(self.__wrapped__)


class KeptOpen(gym.Wrapper[Any, Any, Any, Any]):
    def close(self) -> None:
        pass


def uncopied(given: Any) -> Any:
    """Anything that is no environment or callable object comes back as it is."""
    if isinstance(given, gym.Env):
        return Instance(given)
    is_object = callable(given) and not (inspect.isclass(given) or inspect.isfunction(given))
    return Uncopied(given) if is_object and not isinstance(given, Uncopied) else given


def name_of(given: Any, unnamed: str) -> str:
    own = given.__wrapped__ if isinstance(given, Uncopied) else given
    return str(getattr(own, "__name__", unnamed))


def call_factory(factory: Callable[..., Any], args: dict[str, Any]) -> gym.Env[Any, Any]:
    env = factory(args) if takes_config(factory, args) else factory(**args)
    if not isinstance(env, gym.Env):
        raise TypeError(f"it gave {type(env).__name__}, which is no gymnasium.Env")
    return env


def takes_config(factory: Callable[..., Any], args: dict[str, Any]) -> bool:
    """Whether it wants its arguments as one dictionary, as RLlib's creators do, or by keyword."""
    if isinstance(factory, Instance):
        return False
    parameters = inspect.signature(factory).parameters
    first = next(iter(parameters.values()), None)
    if not first or first.kind in (first.KEYWORD_ONLY, first.VAR_KEYWORD) or first.name in args:
        return False
    if first.default is first.empty or re.search("conf|cfg", first.name):
        return True
    has_others = any(each.kind == each.VAR_KEYWORD for each in parameters.values())
    unknown = bool(args.keys() - parameters.keys()) and not has_others
    return unknown and isinstance(first.default, Mapping | None)
