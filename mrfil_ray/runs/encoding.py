"""A run's encoder: where it comes from, and the demonstrations as it sees them."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mrfil_ray.data import Demonstrations
from mrfil_ray.envs.cameras import Encoder
from mrfil_ray.errors import UserError
from mrfil_ray.runs.config_file import read_config
from mrfil_ray.settings import RunSettings

ENCODER_FILE = "encoder.onnx"
NUMBERS = {
    "observations": "frames",
    "next_observations": "next_frames",
    "last_observations": "last_frames",
}


def stored_encoder(run: Path) -> bytes:
    if not (path := run / ENCODER_FILE).exists():
        raise UserError(f"{run} has lost its {ENCODER_FILE}, without which its steps mean nothing.")
    return path.read_bytes()


def encoder_for(settings: RunSettings, demos: Demonstrations | None) -> bytes:
    """Reused steps are encoded already, so their encoder is taken on."""
    if runs := list(map(Path, settings.from_runs)):
        encoders = {stored_encoder(run) for run in runs}
        if len(encoders) > 1 or read_config(runs[0])["encoder"] != settings.encoder:
            raise UserError(
                "Steps with cameras can be reused only under the encoder that they were taken "
                "with. Keep the setting encoder, and give --from runs that share one."
            )
        return encoders.pop()
    if not demos:
        raise UserError("The cameras' encoder is fitted to demonstrations. Give --demos PATH.")
    from mrfil_ray.nets.compute import computing  # These load torch.
    from mrfil_ray.runs.export import export_encoder
    from mrfil_ray.vision.encoder import CameraEncoder

    with computing(0, 1, False):
        shapes = {name: frames.shape for name, frames in demos.cameras.items()}
        return export_encoder(CameraEncoder(demos, settings.encoder), shapes)


def encoded(demos: Demonstrations, model: bytes) -> Demonstrations:
    """With columns in place of cameras. Each frame is read and encoded once, as a stream."""
    encoder, numbers = Encoder(model), demos.frame_numbers()
    shots, places = np.unique(np.concatenate([*numbers.values()]), axis=0, return_inverse=True)
    streams = [frames.read(shots[:, i]) for i, frames in enumerate(demos.cameras.values())]
    each = (dict(zip(demos.cameras, shot, strict=True)) for shot in zip(*streams, strict=True))
    codes = np.array([encoder(shot) for shot in each])[places.ravel()]
    parts = dict(
        zip(numbers, np.split(codes, np.cumsum([*map(len, numbers.values())])), strict=False)
    )
    changed: dict[str, Any] = {
        name: np.hstack([getattr(demos, name), parts[frames]])
        for name, frames in NUMBERS.items()
        if frames in parts
    }
    names = demos.observation_names or [f"column {i}" for i in range(demos.observations.shape[1])]
    changed["observation_names"] = (*names, *(f"encoding {i}" for i in range(encoder.size)))
    return replace(demos, **changed, time=demos.step_numbers(), cameras={}, clean_spread=None)
