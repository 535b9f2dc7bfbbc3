"""One small reader per format. None of them runs code from a file."""

import re

PICKLE = (
    "It holds a pickle, which can run code when it is read. If you trust it, load it yourself "
    "and pass the arrays to mrfil_ray.data.load_demos, or save them with numpy.savez under the "
    "keys observations, actions, next_observations, terminals and timeouts."
)


def natural(name: object) -> list[tuple[int, str]]:
    """A sort key that puts demo_2 before demo_10."""
    parts = re.split(r"(\d+)", str(name))
    return [(int(part), "") if i % 2 else (-1, part) for i, part in enumerate(parts)]
