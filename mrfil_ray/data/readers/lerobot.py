"""LeRobot's datasets: a table in Parquet files, with cameras in it or in videos beside it."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from mrfil_ray.data.assemble import assemble
from mrfil_ray.data.demonstrations import Demonstrations
from mrfil_ray.data.frames import Frames
from mrfil_ray.data.log import Log
from mrfil_ray.data.readers.arrow import parquet_log
from mrfil_ray.data.readers.arrow_frames import column_frames
from mrfil_ray.data.readers.encoded import MODES, video_frames
from mrfil_ray.data.readers.picking import read_and_pick
from mrfil_ray.data.reading import Reading
from mrfil_ray.data.values import DAMAGE
from mrfil_ray.images import upright

Film = tuple[Frames, np.ndarray]
"""A camera's frames, and the number of each row's."""


def camera_name(key: str) -> str:
    """The key that LeRobot's environments give it."""
    return re.sub(
        r"^observation\.images\.", "pixels/", re.sub(r"^observation\.image$", "pixels", key)
    )


def is_camera(key: str, feature: dict[str, Any]) -> bool:
    """Among the images and videos, which may be depth maps too."""
    details = feature.get("info") or feature.get("video_info") or {}
    depth = any(value for name, value in details.items() if name.endswith("is_depth_map"))
    shape = feature.get("shape") or ()
    framed = len(shape) in (2, 3) and upright(shape)[2] in MODES
    return framed and not depth and "depth" not in key


def columns_of(paths: Sequence[Path], names: Sequence[str]) -> pd.DataFrame:
    """Those of the named columns that the files have."""
    tables = (pq.ParquetFile(path).read(names, use_threads=False) for path in paths)
    return pd.concat([table.to_pandas(ignore_metadata=True) for table in tables], ignore_index=True)


def video_film(folder: Path, info: dict[str, Any], key: str, rows: pd.DataFrame) -> Film:
    """Version 2 has a video per episode. In version 3, meta/episodes says where each begins."""
    episodes, episode = np.unique(rows["episode_index"].to_numpy(int), return_inverse=True)
    fps, shape = float(info["fps"]), upright(info["features"][key]["shape"])
    if "{episode_index" in info["video_path"]:
        chunks = episodes // (info.get("chunks_size") or 1000)
        places = pd.DataFrame(
            {"episode_index": episodes, "episode_chunk": chunks, "from_timestamp": 0}
        )
    else:
        names = {f"videos/{key}/{n}": n for n in ("chunk_index", "file_index", "from_timestamp")}
        parts = sorted((folder / "meta" / "episodes").rglob("*.parquet"))
        places = columns_of(parts, ["episode_index", *names]).rename(columns=names)
        places = places.set_index("episode_index").loc[episodes]
    paths = [info["video_path"].format(video_key=key, **own) for own in places.to_dict("records")]  # type: ignore[arg-type]
    video, videos = pd.factorize(np.array(paths))
    steps = rows["frame_index"] if "frame_index" in rows else rows.groupby(episode).cumcount()
    numbers = np.rint(places["from_timestamp"].to_numpy() * fps).astype(int)[
        episode
    ] + steps.to_numpy(int)
    if numbers.min() < 0:
        raise ValueError("a frame's number is negative")
    sizes = np.zeros(len(videos), int)
    np.maximum.at(sizes, video[episode], numbers + 1)
    frames = Frames.join(
        [
            Frames.lazy(str(path), (size, *shape), partial(video_frames, path, fps, shape))
            for path, size in zip((folder.absolute() / v for v in videos), sizes, strict=True)
        ]
    )
    return frames, numbers + frames.starts[video[episode]]


def with_films(
    log: Log,
    folder: Path,
    info: dict[str, Any],
    keys: list[str],
    paths: Sequence[Path],
    reading: Reading,
) -> Log:
    films: dict[str, Film] = {}
    rows = None
    for key in keys:
        feature = info["features"][key]
        try:
            if feature["dtype"] == "image":
                sizes = {path: pq.read_metadata(path).num_rows for path in paths}
                films[key] = (
                    column_frames(sizes, (key, "bytes"), feature["shape"]),
                    np.arange(len(log)),
                )
            else:
                rows = columns_of(paths, ["episode_index", "frame_index"]) if rows is None else rows
                films[key] = video_film(folder, info, key, rows)
        except DAMAGE as error:
            reading.say(
                f"Left out the camera {key}, as meta/ does not say where its frames are "
                f"({type(error).__name__}: {error})."
            )
    if not films or log.paired:
        reading.ignore(films)
        return log
    reading.take("cameras", list(films))
    log.data["frames"] = np.column_stack([numbers for _, numbers in films.values()])
    return replace(log, cameras={camera_name(key): frames for key, (frames, _) in films.items()})


def read(folder: Path, paths: Sequence[Path], reading: Reading) -> Demonstrations:
    """Its meta/info.json lists the cameras, and may name the numbers in each vector."""
    info = json.loads((folder / "meta" / "info.json").read_bytes())
    features, names = info.get("features", {}), {}
    for field, key in (("observation_names", "observation.state"), ("action_names", "action")):
        given = features.get(key, {}).get("names") or []
        groups = given.values() if isinstance(given, dict) else [given]
        names[field] = tuple(str(n) for own in groups if isinstance(own, list) for n in own)
    images = [key for key, own in features.items() if own.get("dtype") in ("image", "video")]
    cameras = {camera_name(key): key for key in images if is_camera(key, features[key])}
    if chosen := reading.options.columns.get("observations"):
        chosen = [camera_name(name) if name in cameras.values() else name for name in chosen]
        reading = reading.choosing(reading.options.columns | {"observations": chosen})
        cameras = {name: cameras[name] for name in chosen if name in cameras}

    def read_whole(reading: Reading) -> Demonstrations:
        if chosen := reading.options.columns.get("observations"):
            vectors = [name for name in chosen if name not in cameras]
            reading = reading.choosing(reading.options.columns | {"observations": vectors})
        log = parquet_log(paths, reading, [(key,) for key in images], bool(cameras))
        reading.ignore(key for key in images if key not in cameras.values())
        log = with_films(log, folder, info, list(cameras.values()), paths, reading)
        demos = assemble(log, reading)
        known: dict[str, Any] = {}
        for field, own in names.items():
            role = field.replace("_names", "s")
            size = getattr(demos, role).shape[1]
            if role == "observations":
                size = demos.layout.get("agent_pos", size)
            if role not in reading.options.columns and len(set(own)) == size:
                known[field] = own + getattr(demos, field)[size:]
        return replace(demos, **known)

    inner = [*cameras, *(name for own in names.values() for name in own)]
    return read_and_pick(read_whole, inner, reading)
