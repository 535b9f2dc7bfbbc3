"""Reading, checking and recording demonstrations."""

from mrfil_ray.demos.data import Demonstrations
from mrfil_ray.demos.load import load_demos

__all__ = ["Demonstrations", "load_demos"]
