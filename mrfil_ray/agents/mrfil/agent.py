"""The variant of MRFIL that the settings ask for."""

from mrfil_ray.agents.mrfil.dyna import DynaMRFIL
from mrfil_ray.agents.mrfil.extended import ExtendedMRFIL
from mrfil_ray.agents.mrfil.imagination import ImaginationMRFIL
from mrfil_ray.agents.mrfil.paper import PaperMRFIL
from mrfil_ray.agents.mrfil.settings import MRFILSettings
from mrfil_ray.data.episodes import Episodes
from mrfil_ray.nets.actor import Actor
from mrfil_ray.nets.normaliser import Normaliser


def make_mrfil(
    settings: MRFILSettings, normaliser: Normaliser, actor: Actor, demos: Episodes
) -> PaperMRFIL:
    if settings.as_in_paper:
        return PaperMRFIL(settings, normaliser, actor, demos)
    if settings.model_horizon:
        return ImaginationMRFIL(settings, normaliser, actor, demos)
    kind = DynaMRFIL if settings.online_model else ExtendedMRFIL
    return kind(settings, normaliser, actor, demos)
