"""RLlib algorithms and their configs. Each is imported when first used, since RLlib is slow to."""

from importlib import import_module
from typing import Any

MODULES = {
    "MRFIL": "mrfil",
    "BC": "plain",
    "SACExpert": "plain",
    "SAM": "plain",
    "MobILE": "plain",
    "DAgger": "dagger",
    "FAIL": "fail",
    "GAIL": "gail",
}
__all__ = [*MODULES, *(f"{name}Config" for name in MODULES)]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.{MODULES[name.removesuffix('Config')]}"), name)
