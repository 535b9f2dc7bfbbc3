"""Making environments: flat observations and actions over whatever the user has."""

from mrfil_ray.envs.make import EnvRecipe, EnvSpec, FlatEnv

__all__ = ["EnvRecipe", "EnvSpec", "FlatEnv"]
