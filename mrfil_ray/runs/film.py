"""The frames of a run's own steps: JPEG files in a tar file beside each file of the journal."""

import io
import tarfile
from urllib.parse import quote

from mrfil_ray.envs.cameras import Shots
from mrfil_ray.images import as_picture

QUALITY = 92


def tar_entries(row: int, moment: str, frames: Shots) -> bytes:
    """Named ROW.MOMENT.CAMERA.jpg. Entries are only appended, so a kill spares the earlier ones."""
    entries = []
    for camera, frame in frames.items():
        as_picture(frame[..., :3]).save(
            file := io.BytesIO(), "jpeg", quality=QUALITY, subsampling=0
        )
        entry = tarfile.TarInfo(f"{row:05d}.{moment}.{quote(camera, safe='')}.jpg")
        entry.size = file.tell()
        entries += [entry.tobuf(), file.getvalue(), bytes(-entry.size % tarfile.BLOCKSIZE)]
    return b"".join(entries)
