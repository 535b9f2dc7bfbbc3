"""The settings of what the learner sees and says."""

from typing import Annotated

from pydantic import Field, PositiveFloat

from mrfil_ray.settings.base import Count, Settings

MOST_CHUNK = 64
Relation = tuple[Count, list[tuple[Count, float]]]


class FeatureSettings(Settings):
    """What the learner sees and says. Unset, each follows the demonstrations. `[]` turns it off."""

    differences: list[tuple[Count, Count]] | None = None
    """Pairs of observation columns whose difference is seen too, as in `[[0, 2], [1, 3]]`."""
    relations: list[Relation] | None = None
    """The same across frames: a column less a weighted sum, as in `[[4, [[0, 25.4]]]]`."""
    angles: list[Count] | None = None
    """Observation columns that are angles in radians, and wrap."""
    quaternions: list[Count] | None = None
    """The first of each four observation columns that are a quaternion, of either sign."""
    ignored_columns: list[Count] | None = None
    """Observation columns that are not seen."""
    relative_actions: list[Count | None] | None = None
    """For each action, the observation column that it is learned as a change of, or null."""
    action_angles: list[Count] | None = None
    """Actions that are angles in radians, and wrap."""
    discrete_actions: list[Count] | None = None
    """Actions that are a choice among whole numbers. Default: those of the action space."""
    switches: list[tuple[Count, float, float]] | None = None
    """Actions that take one of two values, such as a gripper, as in `[[3, -1, 1]]`."""
    memory: bool | None = None
    """See the last move and the last action. `false` gives a policy with no `state` input."""
    chunk: Annotated[int, Field(ge=1, le=MOST_CHUNK)] | None = None
    """How many actions are decided at once, and then played out."""
    directed: bool | None = None
    """Whether episodes lead from a start to an end, as a task does, and not round, as a gait."""
    left_out_episodes: list[Count] | None = None
    """Demonstrations, counted from 0, that are not learned from as they go another way round."""
    action_range: list[tuple[float, float] | None] | None = None
    """For each action, the least and the most that is ever sent, or null."""
    max_action_change: list[PositiveFloat | None] | None = None
    """For each action, the most that it may change by in a step, or null."""
