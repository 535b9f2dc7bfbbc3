"""Making environments: flat observations and actions over whatever the user has."""

from mrfil_ray.envs.flat import FlatEnv
from mrfil_ray.envs.make import EnvRecipe
from mrfil_ray.envs.spec import EnvSpec

__all__ = ["EnvRecipe", "EnvSpec", "FlatEnv"]
