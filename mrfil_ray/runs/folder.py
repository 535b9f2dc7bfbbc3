"""A run's folder: config.yaml, the stored demonstrations and checkpoints."""

import hashlib
import json
import os
import shutil
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from mrfil_ray import files
from mrfil_ray.agents.methods import resolve
from mrfil_ray.data import Demonstrations
from mrfil_ray.data.demonstrations import ROWS
from mrfil_ray.data.episodes import Episodes
from mrfil_ray.envs import EnvRecipe, EnvSpec
from mrfil_ray.errors import UserError
from mrfil_ray.runs.config_file import FORMAT_VERSION, read_config
from mrfil_ray.runs.encoding import ENCODER_FILE, stored_encoder
from mrfil_ray.runs.plan import Plan
from mrfil_ray.runs.reuse import copy_sources
from mrfil_ray.runs.sources import REUSED
from mrfil_ray.settings import RunSettings

KEPT_CHECKPOINTS = 2
PACKAGES = ("mrfil-ray", "ray", "torch", "gymnasium", "mujoco", "numpy")
FACTS = (
    "format_version",
    "demos_digest",
    "demos_return",
    "demos_names",
    "demos_copy",
    "environment",
    "earlier_env_args",
    "versions",
)
"""The keys of config.yaml that are no settings."""
DEMOS = "demonstrations"


@cache
def versions() -> dict[str, str]:
    return {name: version(name) for name in PACKAGES}


def plain(values: Any) -> Any:
    """As YAML and JSON can hold it. An object from Python leaves only its type's name."""
    if hasattr(values, "tolist"):
        return plain(values.tolist())
    if isinstance(values, dict):
        return {
            key if isinstance(key, int) else str(key): plain(value) for key, value in values.items()
        }
    if isinstance(values, list | tuple):
        return [plain(value) for value in values]
    if values is None or isinstance(values, str | int | float):
        return json.loads(json.dumps(values))  # Without its subclass, such as an enum.
    return f"<{type(values).__name__} from Python>"


def settings_of(config: Mapping[str, Any]) -> RunSettings:
    return resolve({name: value for name, value in config.items() if name not in FACTS})


def store_name(demos: Demonstrations) -> str:
    """The digest covers the transitions, and two recordings may differ in all else."""
    digest = hashlib.sha256(demos.digest.encode())
    for name, array in demos.episodes.arrays().items():
        if name not in ROWS:
            digest.update(array.tobytes())
    return digest.hexdigest()[:16]


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def exists(self) -> bool:
        return (self.path / "config.yaml").exists()

    @property
    def transitions(self) -> Path:
        return self.path / "transitions"

    def check_free(self) -> None:
        if self.exists:
            raise UserError(f"{self.path} holds a run already. Give --resume, or another --out.")
        if self.path.is_file() or any(not p.name.startswith(".") for p in self.path.glob("*")):
            raise UserError(f"{self.path} exists and is not empty. Choose another --out.")

    def create(self, plan: Plan, demos: Demonstrations | None, shared: Path | None = None) -> None:
        """`shared` is where a sweep keeps the demonstrations of all its trials."""
        self.check_free()
        store = shared / store_name(demos) if shared and demos else self.path / DEMOS
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            if demos:
                demos.episodes.save(store)
            if plan.recipe.encoder:
                files.write(self.path / ENCODER_FILE, plan.recipe.encoder)
            copy_sources(plan, self.path)
            self.write_plan(plan, os.path.relpath(store, self.path) if demos else None)
        except BaseException as error:
            for name in (DEMOS, REUSED):
                shutil.rmtree(self.path / name, ignore_errors=True)
            with suppress(OSError):
                (self.path / ENCODER_FILE).unlink()
            if isinstance(error, OSError):
                raise UserError(f"Cannot write to {self.path}: {error.strerror}.") from None
            raise

    def write_plan(self, plan: Plan, demos_copy: str | None) -> None:
        config = {
            "format_version": FORMAT_VERSION,
            **plain(plan.settings.model_dump()),
            "demos_digest": plan.demos_digest,
            "demos_return": plan.demos_return,
            "demos_names": plain(plan.demos_names),
            "demos_copy": demos_copy,
            "environment": {
                **plain(plan.env_spec.facts()),
                "time_limit": plan.recipe.time_limit,
                "noise": plan.recipe.noise,
            },
            "earlier_env_args": plan.earlier_env_args,
            "versions": versions(),
        }
        text = yaml.dump(config, Dumper=yaml.CSafeDumper, sort_keys=False, default_flow_style=None)
        files.write(self.path / "config.yaml", text)

    def config(self) -> dict[str, Any]:
        return read_config(self.path)

    def plan(self, changes: Mapping[str, Any] = {}) -> Plan:
        config = self.config()
        settings = settings_of({**config, **changes})
        env_spec = EnvSpec.of_facts(facts := config["environment"])
        recipe = EnvRecipe(
            str(settings.env),
            settings.env_args,
            facts["time_limit"],
            facts["noise"],
            expected=env_spec,
            control_hz=settings.control_hz,
            encoder=stored_encoder(self.path) if env_spec.cameras else None,
        )
        return Plan(
            settings,
            recipe,
            env_spec,
            config["demos_digest"],
            config["demos_return"],
            config.get("demos_names", ()),
            config.get("earlier_env_args", []),
            expert=getattr(settings, "expert", None),
        )

    def demos_folder(self) -> Path | None:
        copy = self.config()["demos_copy"]
        return copy and Path(os.path.normpath(self.path / copy))

    def demos(self) -> Episodes:
        """Mapped from disk. Empty if there are none."""
        if (folder := self.demos_folder()) is None:
            return Episodes.empty()
        if not folder.is_dir():
            raise UserError(f"The run's copy of its demonstrations, {folder}, is missing.")
        if not (folder / "outcome.npy").exists():  # Format 3 kept only the transitions.
            columns: list[Any] = files.mapped(folder, ROWS[:5])
            Demonstrations(*columns).episodes.save(folder)
        return Episodes.open(folder)

    def checkpoints(self) -> list[Path]:
        return sorted((self.path / "checkpoints").glob("[0-9]*.npz"))

    def save_checkpoint(self, arrays: Mapping[str, Any]) -> None:
        number = max((int(path.stem) + 1 for path in self.checkpoints()), default=0)
        with files.replacing(self.path / "checkpoints" / f"{number:06d}.npz") as file:
            np.savez(file, **arrays)
        for old in self.checkpoints()[:-KEPT_CHECKPOINTS]:
            old.unlink()

    def load_checkpoint(self) -> dict[str, np.ndarray] | None:
        """The newest that is whole. With none, the recorded steps are learned from again."""
        for path in reversed(self.checkpoints()):
            try:
                with path.open("rb") as file:
                    return dict(np.load(file))
            except zipfile.BadZipFile, ValueError, EOFError:
                path.rename(path.with_suffix(".damaged"))
        return None
