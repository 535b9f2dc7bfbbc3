"""The settings that every method has. Each method's own are in `agents`."""

from mrfil_ray.settings.run import DemoOptions, RunSettings

__all__ = ["DemoOptions", "RunSettings"]
