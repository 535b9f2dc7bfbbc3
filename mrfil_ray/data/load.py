"""Finds out what a source of demonstrations is, and hands it to its reader."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mrfil_ray.data.copies import without_copies
from mrfil_ray.data.demonstrations import Demonstrations, NoTransitions
from mrfil_ray.data.outcomes import without_failures
from mrfil_ray.data.readers import PICKLE, natural, npz
from mrfil_ray.data.readers.arrays import leaves
from mrfil_ray.data.readers.cameras import common
from mrfil_ray.data.readers.columns import UnknownColumn
from mrfil_ray.data.readers.episodic import from_episodes, numbered
from mrfil_ray.data.reading import Reading
from mrfil_ray.data.values import DAMAGE, check_size
from mrfil_ray.errors import UserError
from mrfil_ray.settings.parsing import validated
from mrfil_ray.settings.run import DemoOptions

TEXT, HDF5, PARQUET = (".csv", ".tsv", ".txt"), (".hdf5", ".h5", ".hdf"), (".parquet", ".pq")
PICKLES = (".pkl", ".pickle", ".p", ".pt", ".pth", ".joblib")
LFS_POINTER = b"version https://git-lfs.github.com/spec/"


def load_demos(source: Any, options: DemoOptions | None = None, **more: Any) -> Demonstrations:
    """Demonstrations from a path, a Minari id, a DataFrame, or arrays under D4RL's keys.

    A list holds one dictionary of arrays per episode. `more` takes `DemoOptions` by name.
    """
    options = options or validated(DemoOptions, more)
    demos = source if isinstance(source, Demonstrations) else read(source, Reading(options))
    if not demos.observations.shape[1] and not demos.cameras:
        raise UserError(" ".join(["The observations have no columns and no camera.", *demos.notes]))
    if options.demo_episodes:
        demos = demos.first(options.demo_episodes)
    return demos.thinned(options.keep_one_in) if options.keep_one_in > 1 else demos


def read(source: Any, reading: Reading) -> Demonstrations:
    if isinstance(source, str | os.PathLike):
        demos = read_path(locate(source), reading)
    elif isinstance(source, Mapping):
        demos = npz.from_keys(leaves(source), reading)
    elif isinstance(source, Sequence):
        demos = from_episodes(numbered(source), reading)
    elif hasattr(source, "iloc"):
        from mrfil_ray.data.readers import table

        demos = table.from_frame(source, reading)
    else:
        raise UserError(
            f"Cannot read demonstrations from a {type(source).__name__}. Give a path, a "
            "DataFrame, a dictionary of arrays, or a list with one such dictionary per episode."
        )
    if reading.options.mask and not reading.masked:
        raise UserError("`mask` is for HDF5 files with a mask/ group, and this is none.")
    return without_failures(demos, reading).noting(*reading.notes())


def locate(source: str | os.PathLike[str]) -> Path:
    minari = Path(os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets")).expanduser()
    for path in (Path(source).expanduser(), minari / source):
        if str(source) and path.exists():
            return path
    raise UserError(
        f"No demonstrations at '{source}': it is no file, no folder, and no Minari dataset in "
        f"{minari}."
    )


@contextmanager
def blamed_on(path: Path) -> Iterator[None]:
    """Any failure to read becomes one message that starts with the file."""
    try:
        yield
    except DAMAGE as error:
        for file in files(path, (*PARQUET, ".arrow", ".json")) if path.is_dir() else [path]:
            if is_lfs_pointer(file):
                raise UserError(
                    f"{file} is a Git LFS pointer, and not the data. Fetch it with 'git lfs pull'."
                ) from None
        if isinstance(error, UserError):
            raise type(error)(f"{path}: {error}") from None
        raise UserError(
            f"{path} is damaged, cut short, or not what its name says "
            f"({type(error).__name__}: {error}). Copy or record it again."
        ) from None


def is_lfs_pointer(path: Path) -> bool:
    readable = os.access(path, os.R_OK) and path.stat().st_size < 1024
    return readable and path.read_bytes().startswith(LFS_POINTER)


def read_path(path: Path, reading: Reading) -> Demonstrations:
    if path.is_dir():
        return read_folder(path, reading)
    suffix = path.suffix.lower()
    with blamed_on(path):
        if suffix in PICKLES:
            raise UserError(PICKLE)
        if not path.stat().st_size:
            raise NoTransitions("It is empty.")
        if suffix == ".npz":
            return npz.read(path, reading)
        if suffix in HDF5:
            from mrfil_ray.data.readers import hdf5

            return hdf5.read(path, reading)
        if suffix in TEXT:
            from mrfil_ray.data.readers import csv_file

            return csv_file.read(path, reading)
        if suffix in PARQUET:
            from mrfil_ray.data.readers import arrow

            return arrow.read_parquet([path], reading)
        raise UserError("Its format is not known. Save it as .csv, .npz, .hdf5 or .parquet.")


def files(folder: Path, suffixes: Sequence[str]) -> list[Path]:
    def wanted(path: Path) -> bool:
        hidden = any(
            part.startswith((".", "__MACOSX", "~$")) for part in path.relative_to(folder).parts
        )
        return path.suffix.lower() in suffixes and not hidden and path.is_file()

    return sorted(filter(wanted, folder.rglob("*")), key=natural)


def read_folder(folder: Path, reading: Reading) -> Demonstrations:
    from mrfil_ray.data.readers import arrow, lerobot, minari_arrow

    for data in (folder / "data", folder):
        if (data / "main_data.hdf5").exists():
            return read_path(data / "main_data.hdf5", reading)
        if (data / "metadata.json").exists() and (data / "0").is_dir():
            with blamed_on(data):
                return minari_arrow.read(data, reading)
    with blamed_on(folder):
        if (folder / "state.json").exists() and (parts := files(folder, [".arrow"])):
            return arrow.read_imitation(parts, reading)
        has_meta = (folder / "meta" / "info.json").exists()
        parts = files(folder / "data" if has_meta else folder, PARQUET)
        if parts and has_meta:
            return lerobot.read(folder, parts, reading)
        if parts and arrow.from_rllib(parts[0]):
            return arrow.read_parquet(parts, reading)
        paths = files(folder, (".npz", ".csv", ".tsv", *HDF5, *PARQUET))
        paths = paths or files(folder, TEXT) or files(folder, PICKLES)
        if not paths:
            raise UserError("It holds no .csv, .npz, .hdf5 or .parquet file.")
    return read_takes(folder, paths, reading)


def read_takes(folder: Path, paths: Sequence[Path], reading: Reading) -> Demonstrations:
    """Files that each hold whole episodes. An .npz may be the converted copy of the others."""
    found: dict[str, Demonstrations] = {}
    size, converted = 0, [path for path in paths if path.suffix.lower() == ".npz"]
    for path in sorted(paths, key=lambda path: path.suffix.lower() == ".npz"):
        reading.file = name = str(path.relative_to(folder))
        try:
            demos = read_take(path, reading, 0 < len(converted) < len(paths))
        except NoTransitions:
            reading.count("Left out files that hold no whole transition: {}", 1, "")
            continue
        first = next(iter(found.items()), (name, demos))
        found[name] = demos
        with blamed_on(path):
            check_size(size := size + sum(column.nbytes for column in demos.columns().values()))
            if sizes(demos) != sizes(first[1]):
                raise UserError(f"It has {sizes(demos)}, but {first[0]} has {sizes(first[1])}.")
    reading.file = ""
    if not found:
        raise UserError(f"{folder}: It is empty: no file holds a whole transition.")
    cameras = common([demos.cameras for demos in found.values()], reading)
    ordered = {name: found[name].with_cameras(cameras) for name in sorted(found, key=natural)}
    return Demonstrations.join(list(without_copies(ordered, reading)))


def read_take(path: Path, reading: Reading, mixed: bool) -> Demonstrations:
    try:
        return read_path(path, reading)
    except UnknownColumn:
        if not mixed or path.suffix.lower() != ".npz":
            raise
        # `columns` is meant for the takes, and their copy has its columns chosen already.
        return read_path(path, reading.choosing({}))


def sizes(demos: Demonstrations) -> str:
    keys = f" ({', '.join(demos.layout)})" if demos.layout else ""
    states, actions = demos.observations.shape[1], demos.actions.shape[1]
    return f"{states} observation{keys} and {actions} action columns"
