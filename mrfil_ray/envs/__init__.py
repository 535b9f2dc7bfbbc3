"""Making environments: one flat interface over whatever the user has."""

from mrfil_ray.envs.make import EnvRecipe, FlatEnv, Interface

__all__ = ["EnvRecipe", "FlatEnv", "Interface"]
