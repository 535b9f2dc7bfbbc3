"""What every group of settings is built from."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

Count = Annotated[int, Field(ge=0)]
Amount = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(gt=0, lt=1)]
Layers = Annotated[
    list[Annotated[int, Field(ge=1, le=8192)]],
    Field(min_length=1, max_length=16),
    BeforeValidator(lambda sizes: sizes.split(",") if isinstance(sizes, str) else sizes),
]


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )
