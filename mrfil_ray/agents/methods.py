"""The table of methods, and checked settings for any of them. It loads without torch."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from mrfil_ray.agents.bc.settings import BC_DEFAULTS, CloningSettings
from mrfil_ray.agents.dagger.settings import DAGGER_DEFAULTS, DAggerSettings
from mrfil_ray.agents.fail.settings import FAIL_DEFAULTS, FAILSettings
from mrfil_ray.agents.gail.settings import GAIL_DEFAULTS, GAILSettings
from mrfil_ray.agents.mobile.settings import MOBILE_DEFAULTS, MobILESettings
from mrfil_ray.agents.mrfil.settings import MRFIL_DEFAULTS, PAPER_DEFAULTS, MRFILSettings
from mrfil_ray.agents.sac.settings import SAC_DEFAULTS, SACSettings
from mrfil_ray.agents.sam.settings import SAM_BC_DEFAULTS, SAM_DEFAULTS, SAMSettings
from mrfil_ray.errors import UserError
from mrfil_ray.settings.parsing import suggest, validated
from mrfil_ray.settings.run import RunSettings


@dataclass(frozen=True)
class Method:
    settings: type[RunSettings]
    defaults: Mapping[str, Any]
    """Where they differ from those that `settings` declares."""
    config: str
    """The name of its RLlib config in `mrfil_ray.algorithms`."""
    learns_from: Literal["actions", "observations", "reward", "labels"]
    """The least that it needs."""
    adapts: bool = False
    """Whether `gamma` and `sensor_noise`, unless given, follow the demonstrations."""
    chooses_features: bool = True
    """Whether what it sees and says, unless given, follows the demonstrated actions."""
    remembers: bool = False
    """Whether its policy may have memory."""
    discrete: bool = True
    """Whether it takes discrete actions."""


METHODS = {
    "mrfil": Method(
        MRFILSettings, MRFIL_DEFAULTS, "MRFILConfig", "actions", adapts=True, remembers=True
    ),
    "mrfil-paper": Method(
        MRFILSettings,
        PAPER_DEFAULTS,
        "MRFILConfig",
        "actions",
        chooses_features=False,
        discrete=False,
    ),
    "bc": Method(CloningSettings, BC_DEFAULTS, "BCConfig", "actions", remembers=True),
    "sac": Method(SACSettings, SAC_DEFAULTS, "SACExpertConfig", "reward"),
    "sam": Method(SAMSettings, SAM_DEFAULTS, "SAMConfig", "observations"),
    "sam-bc": Method(SAMSettings, SAM_BC_DEFAULTS, "SAMConfig", "actions", remembers=True),
    "gail": Method(GAILSettings, GAIL_DEFAULTS, "GAILConfig", "observations"),
    "dagger": Method(DAggerSettings, DAGGER_DEFAULTS, "DAggerConfig", "labels", remembers=True),
    "fail": Method(
        FAILSettings,
        FAIL_DEFAULTS,
        "FAILConfig",
        "observations",
        chooses_features=False,
        discrete=False,
    ),
    "mobile": Method(
        MobILESettings,
        MOBILE_DEFAULTS,
        "MobILEConfig",
        "observations",
        chooses_features=False,
        discrete=False,
    ),
}


def method(algo: object) -> Method:
    if not isinstance(algo, str) or algo not in METHODS:
        raise UserError(f"Unknown method '{algo}'. {suggest(str(algo), METHODS)}")
    return METHODS[algo]


def check_names(names: Iterable[str], algo: str) -> None:
    fields = method(algo).settings.model_fields
    for name in names:
        if name in fields:
            continue
        if owners := [key for key, m in METHODS.items() if name in m.settings.model_fields]:
            raise UserError(f"'{name}' is a setting of {', '.join(owners)}, not of {algo}.")
        raise UserError(f"Unknown setting '{name}'. {suggest(name, fields)}")


def resolve(given: Mapping[str, Any]) -> RunSettings:
    """The method's defaults, overridden by `given`."""
    algo = given.get("algo", "mrfil")
    check_names(given, algo)
    settings = validated(METHODS[algo].settings, {**METHODS[algo].defaults, **given})
    if algo == "bc":  # It takes no step, whatever budget the methods beside it are given.
        settings = settings.model_copy(update={"steps": 0})
    if (settings.expert_return is None) != (settings.random_return is None):
        raise UserError("A score needs both expert_return and random_return.")
    if settings.expert_return is not None and settings.expert_return == settings.random_return:
        raise UserError("expert_return and random_return must differ.")
    return settings
