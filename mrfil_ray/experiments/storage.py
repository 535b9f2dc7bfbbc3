"""Where a sweep's folder lives: on a file system, or at a URI behind a local copy."""

import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from pyarrow import ArrowException, fs

from mrfil_ray import files
from mrfil_ray.errors import UserError

LAST = ("checkpoints", "summary.json")
"""Sent after all else, in this order, so that what they refer to is there first."""


class Storage:
    """For a path, `local` is the folder itself, and pushing and pulling do nothing."""

    def __init__(self, where: str, local: Path | None = None) -> None:
        self.is_remote = "://" in where
        self.sent: dict[Path, tuple[int, int]] = {}
        if self.is_remote:
            try:
                self.fs, self.root = fs.FileSystem.from_uri(where)
            except (ArrowException, OSError) as error:
                raise UserError(f"Cannot use the storage {where}: {error}") from None
            self.where, self.local = where, local or Path(tempfile.mkdtemp(prefix="mrfil-"))
        else:
            self.fs, self.local = fs.LocalFileSystem(), Path(where).expanduser().resolve()
            self.where = self.root = str(self.local)

    def listing(self, part: str = "") -> list[str]:
        selector = fs.FileSelector(
            f"{self.root}/{part}".rstrip("/"), allow_not_found=True, recursive=True
        )
        found = [
            info.path[len(self.root) :].lstrip("/")
            for info in self.fs.get_file_info(selector)
            if info.is_file
        ]
        return [name for name in found if ".." not in name.split("/")]

    def read(self, name: str) -> bytes:
        with self.fs.open_input_stream(f"{self.root}/{name}", compression=None) as stream:
            return bytes(stream.read())

    def write(self, name: str, content: bytes) -> None:
        with self.output(name) as stream:
            stream.write(content)

    def output(self, name: str) -> fs.NativeFile:
        if self.fs.type_name == "local":
            self.fs.create_dir(f"{self.root}/{name}".rpartition("/")[0])
        return self.fs.open_output_stream(f"{self.root}/{name}", compression=None)

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self.fs.delete_file(f"{self.root}/{name}")

    def pull(self, part: str = "", wanted: Callable[[str], bool] = lambda name: True) -> None:
        for name in filter(wanted, self.listing(part) if self.is_remote else []):
            path = self.local / name
            with (
                self.fs.open_input_stream(f"{self.root}/{name}", compression=None) as stream,
                files.replacing(path) as file,
            ):
                shutil.copyfileobj(stream, file, 2**24)
            self.sent[path] = stamp(path)

    def push(self, part: str = "") -> None:
        """Send what changed since it was pulled or pushed, and delete what is gone."""
        if not self.is_remote:
            return
        paths = [p for p in (self.local / part).rglob("*") if p.is_file() and p.name[0] != "."]
        for path in sorted(paths, key=lambda p: [name in p.parts[-2:] for name in LAST[::-1]]):
            if self.sent.get(path) != (now := stamp(path)):
                with (
                    path.open("rb") as file,
                    self.output(str(path.relative_to(self.local))) as stream,
                ):
                    shutil.copyfileobj(file, stream, 2**24)
                self.sent[path] = now
        for path in [p for p in self.sent if not p.exists()]:
            self.delete(str(path.relative_to(self.local)))
            del self.sent[path]

    def close(self) -> None:
        if self.is_remote:
            shutil.rmtree(self.local, ignore_errors=True)


def stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns
