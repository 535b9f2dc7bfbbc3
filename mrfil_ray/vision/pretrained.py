"""A frozen public network as the encoder. It needs the `pretrained` extra."""

from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mrfil_ray.errors import UserError
from mrfil_ray.vision.clips import Clips

SIZE, COMPONENTS = 112, 16
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
"""ImageNet's."""


@cache
def backbone(name: str) -> Any:
    """From a folder, or else from the Hugging Face Hub. No code of the model's own is run."""
    try:
        from transformers import AutoModel

        model = AutoModel.from_pretrained(name, trust_remote_code=False, use_safetensors=True)
    except ImportError:
        raise UserError(f"The encoder {name} needs the `pretrained` extra.") from None
    except (OSError, ValueError) as error:
        raise UserError(
            f"Cannot load the encoder {name}: {str(error).splitlines()[0]} Give keypoints, a "
            "model's folder, or its name on the Hugging Face Hub."
        ) from None
    return model.eval().requires_grad_(False)


class Pretrained(nn.Module):
    """The leading principal components of its last feature map, which keeps where things are."""

    mean: Tensor
    axes: Tensor

    def __init__(self, name: str, clips: Clips) -> None:
        super().__init__()
        self.backbone = backbone(name)
        features = torch.cat([self.features(part) for part in clips.images.split(16)])
        self.register_buffer("mean", features.mean(0))
        axes = torch.pca_lowrank(features, min(COMPONENTS, len(features)), niter=4)[2]
        self.register_buffer("axes", axes)

    def features(self, images: Tensor) -> Tensor:
        images = F.interpolate(images[:, :3].expand(-1, 3, -1, -1), (SIZE, SIZE), mode="bilinear")
        mean, std = (torch.tensor(each).view(3, 1, 1) for each in (MEAN, STD))
        return self.backbone((images - mean) / std).last_hidden_state.flatten(1)

    def forward(self, images: Tensor) -> Tensor:
        return (self.features(images) - self.mean) @ self.axes
