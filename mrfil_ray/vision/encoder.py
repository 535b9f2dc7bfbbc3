"""One encoder for all the cameras, fitted to their demonstrated frames."""

import torch
from torch import Tensor, nn

from mrfil_ray.data import Demonstrations
from mrfil_ray.errors import UserError
from mrfil_ray.vision.clips import Clips, clips_of, shrink_factor, shrunk
from mrfil_ray.vision.keypoints import Keypoints
from mrfil_ray.vision.pretrained import Pretrained
from mrfil_ray.vision.tracks import find_tracks


class CameraEncoder(nn.Module):
    """From a uint8 [batch, height, width, channels] for each camera to [batch, columns]."""

    def __init__(self, demos: Demonstrations, kind: str) -> None:
        super().__init__()
        self.factors = [shrink_factor(frames.shape) for frames in demos.cameras.values()]
        self.parts = nn.ModuleList(
            fitted(clips_of(demos, i), kind, name) for i, name in enumerate(demos.cameras)
        )
        self.eval()

    def forward(self, *frames: Tensor) -> Tensor:
        each = zip(self.parts, frames, self.factors, strict=True)
        return torch.cat([part(shrunk(own, factor)) for part, own, factor in each], 1)


def fitted(clips: Clips, kind: str, name: str) -> nn.Module:
    if kind != "keypoints":
        return Pretrained(kind, clips)
    background = clips.images[:: len(clips.images) // 150 + 1].median(0).values
    tracks = find_tracks(clips, background)
    if not (count := tracks.sure.shape[1]):
        raise UserError(
            f"The camera {name} shows nothing that moves and can be followed. Take it out of the "
            "observation, or give a pretrained model as --set encoder=NAME."
        )
    keypoints = Keypoints(background, count)
    keypoints.fit(clips, tracks)
    return keypoints
