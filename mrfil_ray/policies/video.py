"""Filming an environment's first episode."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from mrfil_ray.envs import EnvRecipe, FlatEnv
from mrfil_ray.errors import UserError

MOST_FPS = 40
SUFFIXES = (".mp4", ".gif", ".webm")
OWN_PALETTE = "split[a][b];[a]palettegen=64:stats_mode=single[p];[b][p]paletteuse=none:new=1"
"""A GIF's fixed palette is dithered, which is grainy and twice as large."""


@contextmanager
def filming(
    recipe: EnvRecipe, path: Path | None
) -> Iterator[tuple[FlatEnv, Callable[[], None] | None]]:
    """The environment, and what to call after each step."""
    if path is None:
        with recipe.make() as env:
            yield env, None
        return
    if path.suffix.lower() not in SUFFIXES:
        raise UserError(f"A video's name ends in one of {', '.join(SUFFIXES)}, unlike {path}.")
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        os.environ.setdefault("MUJOCO_GL", "egl")
    import imageio_ffmpeg

    with recipe.make(render_mode="rgb_array") as env:
        try:
            env.reset(seed=0)
            height, width, _ = np.shape(env.render())
        except Exception as error:
            raise UserError(
                f"The environment cannot draw itself ({type(error).__name__}: {error}). With no "
                "screen, MuJoCo needs EGL: on Debian, `apt install libegl1 libgl1-mesa-dri`."
            ) from None
        fps = env.metadata.get("render_fps") or 30
        stride, over = -int(-fps // MOST_FPS), False
        codec = {".gif": "gif", ".webm": "libvpx-vp9"}.get(path.suffix.lower(), "libx264")
        path.parent.mkdir(parents=True, exist_ok=True)
        writer = imageio_ffmpeg.write_frames(
            str(path.resolve()),
            (width, height),
            fps=fps / stride,
            codec=codec,
            pix_fmt_out="pal8" if codec == "gif" else "yuv420p",
            output_params=["-vf", OWN_PALETTE] if codec == "gif" else None,
            macro_block_size=1 if codec == "gif" else 2,
            ffmpeg_log_level="error",
        )
        writer.send(None)
        steps = 0

        def after_step() -> None:
            nonlocal over, steps
            steps += 1
            over = over or env.elapsed < steps
            if not over and (steps - 1) % stride == 0:
                writer.send(np.ascontiguousarray(env.render(), np.uint8))

        try:
            yield env, after_step
        finally:
            writer.close()
