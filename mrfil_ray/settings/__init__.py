"""Every setting, declared once. The command line, YAML, RLlib configs and docs follow from here."""

from mrfil_ray.settings.methods import (
    METHODS,
    CloningSettings,
    DAggerSettings,
    FAILSettings,
    GAILSettings,
    MobILESettings,
    MRFILSettings,
    OffPolicySettings,
    SACSettings,
    SAMSettings,
    SupervisedSettings,
)
from mrfil_ray.settings.resolve import resolve
from mrfil_ray.settings.run import DemoOptions, RunSettings

__all__ = [
    "METHODS",
    "CloningSettings",
    "DAggerSettings",
    "DemoOptions",
    "FAILSettings",
    "GAILSettings",
    "MRFILSettings",
    "MobILESettings",
    "OffPolicySettings",
    "RunSettings",
    "SACSettings",
    "SAMSettings",
    "SupervisedSettings",
    "resolve",
]
