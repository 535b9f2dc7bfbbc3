"""Finds out what a source of demonstrations is, and hands it to its reader."""

import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mrfil_ray.data.assemble import Episode, check_size, from_episodes
from mrfil_ray.data.demonstrations import Demonstrations
from mrfil_ray.data.readers import PICKLE, natural, npz
from mrfil_ray.errors import UserError
from mrfil_ray.settings.parsing import validated
from mrfil_ray.settings.run import DemoOptions

TEXT, HDF5, PARQUET = (".csv", ".tsv", ".txt"), (".hdf5", ".h5", ".hdf"), (".parquet", ".pq")
PICKLES = (".pkl", ".pickle", ".p", ".pt", ".pth", ".joblib")
DAMAGE = (OSError, ValueError, KeyError, TypeError, IndexError, EOFError, RuntimeError)


def load_demos(source: Any, options: DemoOptions | None = None, **more: Any) -> Demonstrations:
    """Demonstrations from a path, a Minari id, a DataFrame, or arrays under D4RL's keys.

    A list holds one dictionary of arrays per episode. `more` takes `DemoOptions` by name.
    """
    options = options or validated(DemoOptions, more)
    if isinstance(source, Demonstrations):
        demos = source
    elif isinstance(source, str | os.PathLike):
        demos = read_path(locate(source), options)
    elif isinstance(source, Mapping):
        demos = npz.from_arrays(source, options)
    elif isinstance(source, Sequence):
        demos = from_episodes((f"episode {i}", episode(i, e)) for i, e in enumerate(source))
    elif hasattr(source, "iloc"):
        from mrfil_ray.data.readers import table

        demos = table.from_frame(source, options)
    else:
        raise UserError(
            f"Cannot read demonstrations from a {type(source).__name__}. Give a path, a "
            "DataFrame, a dictionary of arrays, or a list with one such dictionary per episode."
        )
    if options.demo_episodes:
        demos = demos.first(options.demo_episodes)
    return demos.thinned(options.keep_one_in) if options.keep_one_in > 1 else demos


def episode(number: int, arrays: Any) -> Episode:
    if not isinstance(arrays, Mapping) or not {"observations"} <= set(arrays) <= set(
        Episode._fields
    ):
        raise UserError(f"episode {number} must be a dictionary of {', '.join(Episode._fields)}.")
    return Episode(**arrays)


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
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    except (*DAMAGE, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(
            f"{path} is damaged, cut short, or not what its name says "
            f"({type(error).__name__}: {error}). Copy or record it again."
        ) from None


def read_path(path: Path, options: DemoOptions) -> Demonstrations:
    if path.is_dir():
        return read_folder(path, options)
    suffix = path.suffix.lower()
    with blamed_on(path):
        if suffix in PICKLES:
            raise UserError(PICKLE)
        if not path.stat().st_size:
            raise UserError("It is empty.")
        if suffix == ".npz":
            return npz.read(path, options)
        if suffix in HDF5:
            from mrfil_ray.data.readers import hdf5

            return hdf5.read(path, options)
        if suffix in TEXT:
            from mrfil_ray.data.readers import csv_file

            return csv_file.read(path, options)
        if suffix in PARQUET:
            from mrfil_ray.data.readers import arrow

            return arrow.read_parquet([path], options)
        raise UserError("Its format is not known. Save it as .csv, .npz, .hdf5 or .parquet.")


def files(folder: Path, suffixes: Sequence[str]) -> list[Path]:
    def wanted(path: Path) -> bool:
        hidden = any(
            part.startswith((".", "__MACOSX", "~$")) for part in path.relative_to(folder).parts
        )
        return path.suffix.lower() in suffixes and not hidden and path.is_file()

    return sorted(filter(wanted, folder.rglob("*")), key=natural)


def read_folder(folder: Path, options: DemoOptions) -> Demonstrations:
    from mrfil_ray.data.readers import arrow

    for data in (folder / "data", folder):
        if (data / "main_data.hdf5").exists():
            return read_path(data / "main_data.hdf5", options)
        if (data / "metadata.json").exists() and (data / "0").is_dir():
            with blamed_on(data):
                return arrow.read_minari(data)
    with blamed_on(folder):
        if (folder / "state.json").exists() and (parts := files(folder, [".arrow"])):
            return arrow.read_imitation(parts)
        lerobot = (folder / "meta" / "info.json").exists()
        parts = files(folder / "data" if lerobot else folder, PARQUET)
        if parts and (lerobot or arrow.from_rllib(parts[0])):
            return arrow.read_parquet(parts, options)
        paths = files(folder, (".npz", ".csv", ".tsv", *HDF5, *PARQUET))
        paths = paths or files(folder, TEXT) or files(folder, PICKLES)
        if not paths:
            raise UserError("It holds no .csv, .npz, .hdf5 or .parquet file.")
    found, size = [], 0
    for path in paths:
        found.append(demos := read_path(path, options))
        with blamed_on(path):
            check_size(size := size + sum(column.nbytes for column in demos.columns().values()))
            if sizes(demos) != sizes(found[0]):
                raise UserError(
                    f"It has {sizes(demos)}, but {paths[0].name} has {sizes(found[0])}."
                )
    return Demonstrations.join(found)


def sizes(demos: Demonstrations) -> str:
    keys = f" ({', '.join(demos.layout)})" if demos.layout else ""
    states, actions = demos.observations.shape[1], demos.actions.shape[1]
    return f"{states} observation{keys} and {actions} action columns"
