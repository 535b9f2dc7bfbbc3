"""Holding the demonstrations' cameras against the environment's."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mrfil_ray import files
from mrfil_ray.data.demonstrations import Demonstrations
from mrfil_ray.data.frames import Frames, size_of
from mrfil_ray.data.wording import Finding
from mrfil_ray.envs.cameras import Shots
from mrfil_ray.errors import UserError
from mrfil_ray.images import as_frame, as_picture

MOST_STARTS, SHEET_COLUMNS = 10, 5
TURNS: dict[str, Any] = {
    "": np.s_[...],
    "with red and blue exchanged": np.s_[..., ::-1],
    "upside down": np.s_[..., ::-1, :, :],
    "upside down, with red and blue exchanged": np.s_[..., ::-1, :, ::-1],
}


def match_cameras(
    demos: Demonstrations, resets: Sequence[Shots]
) -> tuple[Demonstrations, list[Finding]]:
    """With the environment's cameras, in its order, sizes and colours."""
    wanted, own, found = list(resets[0]), list(demos.cameras), []
    if len(own) == len(wanted) == 1 and own != wanted:
        found.append(Finding("note", f"Took the camera {own[0]} for {wanted[0]}."))
        demos, own = replace(demos, cameras={wanted[0]: demos.cameras[own[0]]}), wanted
    if missing := [name for name in wanted if name not in own]:
        text = (
            f"The environment has the camera {missing[0]}, and the demonstrations have "
            f"{', '.join(own) or 'none'}. Rename theirs, or take it out of the observation."
        )
        return demos, [Finding("error", text)]
    if unused := [name for name in own if name not in wanted]:
        text = f"Left out cameras that the environment lacks: {', '.join(unused)}."
        found.append(Finding("note", text))
    demos, cameras = demos.with_cameras(wanted), {}
    for name in wanted:
        cameras[name], more = match_camera(demos, name, np.array([shot[name] for shot in resets]))
        found += more
    return replace(demos, cameras=cameras) if cameras else demos, found


def match_camera(
    demos: Demonstrations, name: str, theirs: np.ndarray
) -> tuple[Frames, list[Finding]]:
    frames, shape, found = demos.cameras[name], theirs.shape[1:], []
    if frames.shape != shape:
        (height, width, channels), sizes = frames.shape, f"{size_of(frames.shape)} in the recording"
        sizes = f"The camera {name} is {sizes}, and {size_of(shape)} in the environment."
        if abs(np.log(height * shape[1] / (width * shape[0]))) > 0.03:
            return frames, [Finding("error", f"{sizes} Crop one to the other's proportions.")]
        if channels not in (1, 3, 4) or channels < min(shape[2], 3):
            return frames, [Finding("error", f"{sizes} Its channels cannot be converted.")]
        frames = converted(frames, shape, "")
        found.append(Finding("note", f"{sizes} The recording was converted."))
    ours = shown(demos, name, frames, demos.starts[:MOST_STARTS]).astype(np.float32)
    view, their_view = np.median(ours, 0), np.median(theirs, 0)
    gaps = {words: abs(view[turn] - their_view).mean() for words, turn in TURNS.items()}
    if gaps[words := min(gaps, key=gaps.__getitem__)] < 0.5 * gaps[""]:
        text = f"The camera {name} was recorded {words}. The recording was converted."
        frames, found = converted(frames, shape, words), [*found, Finding("note", text)]
        gaps[""] = gaps[words]
    if gaps[""] > 3 + abs(ours - view).mean() + abs(theirs - their_view).mean():
        text = (
            f"The camera {name} shows another view than in the demonstrations. If it has moved, or "
            "the light has changed, the policy will fail. `mrfil demos inspect --sheet` shows both."
        )
        found.append(Finding("warning", text))
    return frames, found


def converted(frames: Frames, shape: tuple[int, ...], turn: str) -> Frames:
    reader = partial(read_converted, frames, shape, turn)
    return Frames.lazy("The converted frames", (len(frames), *shape), reader)


def read_converted(
    frames: Frames, shape: tuple[int, ...], turn: str, numbers: np.ndarray
) -> Iterator[np.ndarray]:
    mode = as_picture(np.zeros((1, 1, shape[2]), np.uint8)).mode
    for frame in frames.read(numbers):
        yield as_frame(as_picture(frame).convert(mode).resize(shape[1::-1]))[TURNS[turn]]


def frames_at(demos: Demonstrations, name: str, rows: np.ndarray) -> np.ndarray:
    assert demos.frames is not None
    return demos.frames[rows, list(demos.cameras).index(name)]


def shown(demos: Demonstrations, name: str, frames: Frames, rows: np.ndarray) -> np.ndarray:
    numbers, places = np.unique(frames_at(demos, name, rows), return_inverse=True)
    return np.array(list(frames.read(numbers)))[places]


def write_sheet(path: Path, demos: Demonstrations, resets: Sequence[Shots]) -> None:
    """For each camera: episodes' first frames, the environment's, and the first episode."""
    from matplotlib.figure import Figure

    if path.suffix.lower() != ".png":
        raise UserError(f"A sheet's name ends in .png, unlike {path}.")
    if not demos.cameras:
        raise UserError("The demonstrations have no camera, so there is no sheet to draw.")
    through = np.linspace(0, demos.ends[0] - 1, SHEET_COLUMNS).astype(int)
    lines: dict[str, Sequence[np.ndarray] | np.ndarray] = {}
    for name in dict.fromkeys([*demos.cameras, *(resets[0] if resets else ())]):
        if frames := demos.cameras.get(name):
            lines[f"{name}: one demonstration"] = shown(demos, name, frames, through)
            starts = demos.starts[:SHEET_COLUMNS]
            lines[f"{name}: demonstrated starts"] = shown(demos, name, frames, starts)
        if resets and name in resets[0]:
            lines[f"{name}: the environment's starts"] = [shot[name] for shot in resets]
    figure = Figure((2 * SHEET_COLUMNS, 2.2 * len(lines)), layout="constrained")
    grid = figure.subplots(len(lines), SHEET_COLUMNS, squeeze=False)
    for axes, (title, line) in zip(grid, lines.items(), strict=True):
        axes[0].set_title(title, loc="left", parse_math=False)
        for i, each in enumerate(axes):
            each.set_axis_off()
            if i < len(line):
                each.imshow(line[i][..., :3], cmap="gray", vmin=0, vmax=255)
    with files.replacing(path) as file:
        figure.savefig(file, format="png")
