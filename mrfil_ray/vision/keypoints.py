"""The default encoder: a small network that says where each of a few things is in a frame."""

import torch
from torch import Tensor, nn

from mrfil_ray.nets.optim import AdamW, minimise
from mrfil_ray.vision.clips import Clips
from mrfil_ray.vision.tracks import Tracks, blurred, by_pixel, foreground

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
            nn.Conv2d(16, 3 * count, 1),
        )

    def maps(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For each thing and cell: the logit that it is there, and its exact x and y if so."""
        moved = (8 * foreground(images, self.background)).clamp(max=2)
        inputs = torch.cat([4 * (images - self.background.mean()), moved], 1)
        logits, across, down = self.net(by_pixel(inputs)).contiguous().chunk(3, 1)
        return 4 * logits, self.x + across, self.y[:, None] + down

    def forward(self, images: Tensor) -> Tensor:
        logits, x, y = self.maps(images)
        weights = (2 * logits).flatten(2).softmax(2).view_as(logits)
        places = [(weights * each).sum((2, 3)) for each in (x, y)]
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
            logits, x, y = self.maps(light * images + 0.01 * torch.randn(images.shape))
            logs = logits.flatten(2).log_softmax(2).view_as(logits)
            across = ((self.x - places[rows, :, :1]) / width).square()
            down = ((self.y - places[rows, :, 1:]) / width).square()
            scores = logs - (down[..., None] + across[:, :, None]) / 2
            near = scores.logsumexp((2, 3))
            cells = (scores - near[..., None, None]).exp().detach()
            misses = (torch.stack([x, y], 2) - places[rows, :, :, None, None]).abs().sum(2)
            exact = (cells * misses).sum((2, 3)) * tracks.sure[rows]
            before, after = logs.exp().chunk(2)
            steady = ((blurred(before, 1.0, 2) * after).sum((2, 3)) + 1e-3).log()
            return 0.5 * exact.mean() - near.mean() - 0.5 * steady.mean()

        minimise(loss, draw, AdamW(self.net.parameters(), 5e-3, 0.01, max_grad_norm=1), UPDATES)


def bridged(clips: Clips, tracks: Tracks) -> tuple[Tensor, Tensor]:
    """Each thing's place in the nearest image of the episode that is sure of it, and the doubt."""
    times = torch.arange(len(clips.images))
    gaps = (times[:, None] - times).abs() + 1000 * (clips.episode[:, None] != clips.episode)
    gap, nearest = (gaps[..., None] + 1000 * ~tracks.sure).min(1)
    return tracks.places.gather(0, nearest[..., None].expand(-1, -1, 2)), 1 + DRIFT * gap
