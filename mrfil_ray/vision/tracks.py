"""Finding things worth following in demonstrated frames, with no labels.

A small blob that stands out from the background is a candidate. Its patch is sought in every
frame. It is kept if it is found without doubt, moves smoothly, and tells something new.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from mrfil_ray.vision.clips import Clips

RADIUS, WIDTH = 5, 2.5
"""A patch's reach in pixels, and the standard deviation of its weights."""
SMOOTHING = 0.6
"""In pixels. Without it, a thing that has moved by half a pixel would no longer match."""
FOREGROUND = 0.06
"""The difference from the background, in some channel, at which a pixel may be a thing."""
SEED_IMAGES, CANDIDATES, MOST_TRACKS = 12, 24, 6
SURE = 0.6
"""A match is sure if its error is below this share of the best one elsewhere (Lowe's test)."""
JUMP = 8.0
LEAST_QUALITY, PLACED_BONUS = 0.75, 0.6
NEW = 2.0
"""The pixels by which a track must differ from what is known without it."""


class Tracks(NamedTuple):
    places: Tensor
    """As [image, track, (x, y)], in pixels."""
    sure: Tensor


def gaussian(width: float, radius: int) -> Tensor:
    line = (-0.5 * (torch.arange(-radius, radius + 1) / width).square()).exp()
    return line[:, None] * line / line.sum() ** 2


def blurred(images: Tensor, width: float, radius: int) -> Tensor:
    kernel = gaussian(width, radius).expand(images.shape[1], 1, -1, -1)
    return F.conv2d(padded(images, radius), kernel, groups=images.shape[1])


def padded(images: Tensor, radius: int) -> Tensor:
    return F.pad(images, (radius,) * 4, mode="replicate")


def by_pixel(images: Tensor) -> Tensor:
    """The layout in which the CPU convolves and pools fastest."""
    return images.contiguous(memory_format=torch.channels_last)


def foreground(images: Tensor, background: Tensor) -> Tensor:
    return (images - background).abs().amax(1, keepdim=True)


def patches(images: Tensor, numbers: Tensor, places: Tensor) -> Tensor:
    """Around each place in the image of that number, as [..., channel, y, x]."""
    side = 2 * RADIUS + 1
    windows = padded(images, RADIUS).unfold(2, side, 1).unfold(3, side, 1)
    return windows[numbers, :, places[..., 1], places[..., 0]]


def candidates(images: Tensor, background: Tensor, count: int) -> Tensor:
    """The patches of blobs that are no background, as unlike each other as can be."""
    images = images[:: len(images) // SEED_IMAGES + 1]
    contrast = (blurred(images, 1.2, 3) - blurred(images, 3.0, 6)).norm(dim=1, keepdim=True)
    inside = blurred((foreground(images, background) > FOREGROUND).float(), 1.0, 2)
    contrast *= inside * (inside > 0.5)
    peaks = (contrast == F.max_pool2d(contrast, 5, 1, 2)) & (contrast > FOREGROUND / 3)
    numbers, _, y, x = peaks.nonzero(as_tuple=True)
    found = patches(images, numbers, torch.stack([x, y], 1))
    rows = (found * gaussian(WIDTH, RADIUS).sqrt()).flatten(1)
    picked, apart = [], torch.full((len(rows),), torch.inf)
    for _ in range(min(count, len(rows))):
        picked.append(int(apart.argmax()))
        apart = apart.minimum((rows - rows[picked[-1]]).norm(dim=1))
    return found[picked]


def matched(images: Tensor, background: Tensor, templates: Tensor) -> Tracks:
    weights, parts = gaussian(WIDTH, RADIUS), []
    own = (weights * templates.square()).sum((1, 2, 3))
    height, width = images.shape[2:]
    reach = torch.arange(-RADIUS, RADIUS + 1)
    for part in images.split(8):
        # Negated, as pooling finds a maximum several times faster than `min` does a minimum.
        likeness = F.conv2d(by_pixel(padded(part, RADIUS)), 2 * weights * templates, -own)
        likeness -= blurred(part.square().sum(1, keepdim=True), WIDTH, RADIUS)
        likeness -= (foreground(part, background) < FOREGROUND).float()
        best, at = F.max_pool2d(likeness, (height, width), return_indices=True)
        x, y = at % width, at // width
        near = (y + reach[:, None]).clamp(0, height - 1) * width + (x + reach).clamp(0, width - 1)
        likeness.flatten(2).scatter_(2, near.flatten(2), -9)
        rival = F.max_pool2d(likeness, (height, width))
        sure = best > SURE * rival.clamp(min=-0.1)
        parts.append((torch.cat([x, y], 2)[..., 0], sure[..., 0, 0]))
    return Tracks(*map(torch.cat, zip(*parts, strict=True)))


def refined(images: Tensor, background: Tensor, templates: Tensor) -> Tensor:
    """Each becomes the mean of its sure matches."""
    places, sure = matched(images, background, templates)
    found = patches(images, torch.arange(len(images))[:, None], places)
    weights = sure[..., None, None, None]
    return ((found * weights).sum(0) + templates) / (weights.sum(0) + 1)


def placed_things(starts: Tensor, background: Tensor) -> Tensor:
    """Of many patches of episodes' first frames, those that are found in the most of them."""
    templates = candidates(starts, starts.median(0).values, 4 * CANDIDATES)
    if not len(templates):
        return templates
    templates = refined(starts, background, refined(starts, background, templates))
    places, sure = matched(starts, background, templates)
    order = sure.sum(0).argsort(descending=True, stable=True)
    places = places[:, order].float()
    same = torch.cdist(places, places).median(0).values <= RADIUS / 2
    return templates[order[~same.tril(-1).any(1)][:CANDIDATES]]


def unexplained(places: Tensor, inputs: Tensor) -> float:
    """The pixels by which a linear fit misses in the worst fifth of the rows."""
    inputs = F.pad(inputs, (0, 1), value=1).double()
    if len(inputs) <= 3 * inputs.shape[1]:
        return torch.inf
    fit = inputs @ torch.linalg.lstsq(inputs, places.double(), driver="gelsd").solution
    return float((fit - places).norm(dim=1).quantile(0.8))


def quadratic(vectors: Tensor) -> Tensor:
    """Terms of the vectors' leading components."""
    leading = torch.linalg.svd(F.normalize(vectors - vectors.mean(0), dim=0), False).U[:, :6]
    i, j = torch.triu_indices(leading.shape[1], leading.shape[1])
    return torch.cat([leading, leading[:, i] * leading[:, j]], 1)


def find_tracks(clips: Clips, background: Tensor) -> Tracks:
    """What is placed anew in each episode comes first. Other things must be easy to follow.

    Of those that the vectors measure already, such as an arm's parts, one is kept.
    """
    images, background = (blurred(it, SMOOTHING, 2) for it in (clips.images, background[None]))
    starts = images[clips.firsts]
    templates = torch.cat(
        [placed_things(starts, background), candidates(images, background, CANDIDATES)]
    )
    if not len(templates):
        return Tracks(torch.zeros(len(images), 0, 2), torch.zeros(len(images), 0) > 0)
    few = torch.cat([starts, images[:: len(images) // 50 + 1]])
    places, sure = matched(images, background, refined(few, background, templates))
    places, linked = places.float(), clips.linked[:, None] & sure[1:] & sure[:-1]
    jumps = linked & (places.diff(dim=0).norm(dim=2) > JUMP)
    quality = ((linked & ~jumps).sum(0) - 10 * jumps.sum(0)) / clips.linked.sum().clamp(min=1)
    first = places[clips.firsts]
    placed = (first - first.median(0).values).norm(dim=2).median(0).values >= 1
    placed &= sure[clips.firsts].float().mean(0) > 2 / 3
    worth = quality + PLACED_BONUS * placed
    measured, kept, has_measured = quadratic(clips.vectors), list[int](), False
    for i in worth.argsort(descending=True)[: int((worth > LEAST_QUALITY).sum())].tolist():
        own, seen = places[:, i], sure[:, i]
        pairs = ((seen & sure[:, j], places[:, j]) for j in kept)
        known = any(unexplained(own[both], other[both]) < NEW for both, other in pairs)
        if known or own[seen].std(0).norm() < NEW / 3:
            continue
        is_measured = not placed[i] and unexplained(own[seen], measured[seen]) < NEW
        if not (is_measured and has_measured):
            kept.append(i)
            has_measured |= is_measured
    return Tracks(places[:, kept[:MOST_TRACKS]], sure[:, kept[:MOST_TRACKS]])
