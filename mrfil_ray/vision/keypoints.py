"""The default encoder: a small network that says where each of a few things is in a frame."""

import torch
from torch import Tensor, nn

from mrfil_ray.nets.optim import AdamW, minimise
from mrfil_ray.vision.clips import Clips
from mrfil_ray.vision.tracks import Tracks, blurred, foreground

UPDATES, PAIRS = 400, 4
STRIDE = 2
DRIFT = 0.7
"""The pixels by which doubt of a hidden thing's place grows with each image."""


class Keypoints(nn.Module):
    """A heat map for each thing, and its mean as (x, y) in shares of the longer side."""

    background: Tensor
    x: Tensor
    y: Tensor

    def __init__(self, background: Tensor, count: int) -> None:
        super().__init__()
        channels, height, width = background.shape
        self.side = max(height, width)
        self.register_buffer("background", background)
        self.register_buffer("x", torch.arange(0.0, width, STRIDE))
        self.register_buffer("y", torch.arange(0.0, height, STRIDE))
        self.net = nn.Sequential(
            nn.Conv2d(channels + 1, 16, 5, STRIDE, 2),
            nn.ReLU(),
            nn.Conv2d(16, 16, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(16, 16, 3, padding=2, dilation=2),
            nn.ReLU(),
            nn.Conv2d(16, count, 1),
        )

    def logits(self, images: Tensor) -> Tensor:
        moved = (8 * foreground(images, self.background)).clamp(max=2)
        return 4 * self.net(torch.cat([4 * (images - self.background.mean()), moved], 1))

    def forward(self, images: Tensor) -> Tensor:
        logits = self.logits(images)
        maps = (2 * logits).flatten(2).softmax(2).view_as(logits)
        places = [(maps.sum(2) * self.x).sum(2), (maps.sum(3) * self.y).sum(2)]
        return torch.stack(places, 2).flatten(1) / self.side

    def fit(self, clips: Clips, tracks: Tracks) -> None:
        """To be near the tracks, and, where a thing is hidden, near its place a moment before."""
        places, doubt = bridged(clips, tracks)
        starts = clips.linked.nonzero()[:, 0]

        def draw() -> Tensor:
            rows = starts[torch.randint(len(starts), (PAIRS,))]
            return torch.cat([rows, rows + 1])

        def loss(rows: Tensor) -> Tensor:
            images, width = clips.images[rows], doubt[rows, :, None]
            light = 1 + 0.05 * torch.randn_like(images[:, :1, :1, :1])
            logits = self.logits(light * images + 0.01 * torch.randn_like(images))
            logs = logits.flatten(2).log_softmax(2).view_as(logits)
            across = ((self.x - places[rows, :, :1]) / width).square()
            down = ((self.y - places[rows, :, 1:]) / width).square()
            near = (logs - (down[..., None] + across[:, :, None]) / 2).logsumexp((2, 3))
            before, after = logs.exp().chunk(2)
            steady = ((blurred(before, 1.0, 2) * after).sum((2, 3)) + 1e-3).log()
            return -near.mean() - 0.5 * steady.mean()

        minimise(loss, draw, AdamW(self.net.parameters(), 5e-3, 0.01, max_grad_norm=1), UPDATES)


def bridged(clips: Clips, tracks: Tracks) -> tuple[Tensor, Tensor]:
    """Each thing's place in the nearest image of the episode that is sure of it, and the doubt."""
    times = torch.arange(len(clips.images))
    gaps = (times[:, None] - times).abs() + 1000 * (clips.episode[:, None] != clips.episode)
    gap, nearest = (gaps[..., None] + 1000 * ~tracks.sure).min(1)
    return tracks.places.gather(0, nearest[..., None].expand(-1, -1, 2)), 1 + DRIFT * gap
