"""Reading, checking and recording demonstrations."""

from mrfil_ray.data.demonstrations import Demonstrations
from mrfil_ray.data.load import load_demos

__all__ = ["Demonstrations", "load_demos"]
