"""Gathering the code and files that a sweep needs on other machines."""

import hashlib
import shutil
import sys
import sysconfig
from pathlib import Path

import mrfil_ray
from mrfil_ray.errors import UserError
from mrfil_ray.experiments.sweep_file import SweepFile

SKIPPED = shutil.ignore_patterns("__pycache__", ".*")


def copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        shutil.copytree(source, target, ignore=SKIPPED, dirs_exist_ok=True)
    else:
        shutil.copyfile(source, target)


def own_code(sweep: SweepFile) -> list[Path]:
    """This package, and the user's modules and packages that checking the sweep imported."""
    roots = {Path.cwd().resolve(), sweep.path.parent.resolve()}
    named = {
        str(t.given.get(k)).split(":")[0].split(".")[0]
        for t in sweep.trials
        for k in ("env", "expert")
    }
    found = [Path(mrfil_ray.__file__).parent]
    for name, module in list(sys.modules.items()):
        spec = getattr(module, "__spec__", None)
        if "." in name or name in ("__main__", "mrfil_ray") or spec is None:
            continue
        for place in map(Path, spec.submodule_search_locations or [spec.origin or ""]):
            installed = place.is_relative_to(sysconfig.get_path("purelib"))
            if place.is_absolute() and (
                place.resolve().parent in roots or (name in named and not installed)
            ):
                found.append(place)
    return found


def stage(sweep: SweepFile, folder: Path, keys: tuple[str, ...]) -> dict[str, str]:
    """Copy the code, `include`, and the files named under `keys`. Returns their new paths."""
    for place in own_code(sweep):
        copy(place, folder / place.name)
    for name in sweep.options.include:
        copy(Path(name), folder / name)
    moved = {}
    for named in {trial.given.get(key) for trial in sweep.trials for key in keys}:
        if isinstance(named, str) and (source := Path(named)).exists():
            source = source / "policy.onnx" if (source / "policy.onnx").exists() else source
            moved[named] = f"named/{tree_digest(source)[:16]}/{source.name}"
            copy(source, folder / moved[named])
    return moved


def check_included(sweep: SweepFile) -> None:
    for name in sweep.options.include:
        if Path(name).is_absolute() or ".." in Path(name).parts or not Path(name).exists():
            raise UserError(
                f"{sweep.path}: '{name}' in include must exist, at a path below the current folder."
            )


def tree_digest(root: Path) -> str:
    """SHA-256 of a file, or of a folder's names and contents."""
    digest = hashlib.sha256()
    for path in sorted(root.rglob("*")) if root.is_dir() else [root]:
        if path.is_file() and "__pycache__" not in path.parts:
            with path.open("rb") as file:
                digest.update(f"{path.relative_to(root)}\0".encode())
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
