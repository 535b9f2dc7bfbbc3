"""Settings of the optimisers and the dynamics model. They load without torch."""

from typing import Annotated

from pydantic import Field, PositiveFloat, PositiveInt

from mrfil_ray.settings.base import Amount, Layers
from mrfil_ray.settings.run import RunSettings

Rate = Annotated[float, Field(gt=0, le=1)]
Fraction = Annotated[float, Field(ge=0, le=1)]
PerStep = Annotated[float, Field(gt=0, le=100)]
BatchSize = Annotated[int, Field(ge=8, le=65536)]


class OptimiserSettings(RunSettings):
    """Wide layers."""

    max_matrix_size: PositiveInt = 768
    """SOAP preconditions no wider side of a layer, and a wider linear map in m0 has a low rank."""


class ModelSettings(OptimiserSettings):
    """MRFIL's dynamics model, m0."""

    model_hidden: Layers = [96, 96, 96, 96]
    """Its layer sizes."""
    model_updates: PositiveInt | None = None
    """Its gradient steps on the demonstrations. Default: two fifths of that of `bc_updates`."""
    model_lr: Rate = 6e-3
    """Its learning rate."""
    model_weight_decay: Amount = 0.1
    """Its weight decay."""
    model_averaging: Rate = 0.025
    """How fast the weights that predict follow those that are trained."""
    model_action_gain: PositiveFloat = 2.0
    """The scale of its action inputs against its state inputs, which have a spread of 1."""
    model_noise: Amount = 1.2
    """The noise in imagined rollouts, as a multiple of the error that the model predicts."""
