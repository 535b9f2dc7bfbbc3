"""The settings of what the learner sees and says."""

from mrfil_ray.settings.base import Count, Settings


class FeatureSettings(Settings):
    """What the learner sees and says. Unset, each follows the demonstrations. `[]` turns it off."""

    differences: list[tuple[Count, Count]] | None = None
    """Pairs of observation columns whose difference is seen too, as in `[[0, 2], [1, 3]]`."""
    angles: list[Count] | None = None
    """Observation columns that are angles in radians, and wrap."""
    ignored_columns: list[Count] | None = None
    """Observation columns that are not seen."""
    relative_actions: list[Count | None] | None = None
    """For each action, the observation column that it is learned as a change of, or null."""
    action_angles: list[Count] | None = None
    """Actions that are angles in radians, and wrap."""
