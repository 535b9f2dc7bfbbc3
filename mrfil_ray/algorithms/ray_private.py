"""Every use of Ray's private names. Check this file when the Ray pin moves."""

import os
import site
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

from ray._private import ray_constants, services

OFFLINE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "off",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}


@contextmanager
def loopback_only(dashboard: bool) -> Iterator[None]:
    """A Ray started inside binds to loopback and looks nothing up.

    Its API server probes cloud metadata addresses, even with the dashboard off, unless its home
    holds ray_bootstrap_config.yaml. So it is not started, or given a home of its own.
    """
    start = services.start_api_server

    def start_api_server(*args: Any, **kwargs: Any) -> Any:
        if not dashboard:
            return None, None
        home = Path(args[8])  # The Ray session's folder.
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        token = {"RAY_AUTH_TOKEN_PATH": str(Path.home() / ".ray" / "auth_token")}
        if {"RAY_AUTH_TOKEN", *token} & set(os.environ) or not Path(*token.values()).exists():
            token = {}
        user_packages = {"PYTHONUSERBASE": site.getuserbase()}
        with mock.patch.dict(os.environ, {"HOME": str(home), **user_packages, **token}):
            return start(*args, **kwargs)

    with (
        mock.patch.dict(os.environ, OFFLINE),
        mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        mock.patch.object(services, "start_api_server", start_api_server),
    ):
        yield


def local_resources() -> tuple[int, int]:
    """This machine's CPUs and GPUs."""
    from ray._private.accelerators import NvidiaGPUAcceleratorManager as nvidia
    from ray._private.utils import get_num_cpus

    return int(get_num_cpus()), nvidia.get_current_node_num_accelerators()


def publish_weights(learner: Any) -> None:
    """Without this, `sync_weights` silently does nothing."""
    learner._weights_seq_no += 1


def registered_env(name: str) -> Any:
    """The creator that `tune.register_env` has under this name, if any."""
    from ray.tune.registry import ENV_CREATOR, _global_registry

    return (
        _global_registry.get(ENV_CREATOR, name)
        if _global_registry.contains(ENV_CREATOR, name)
        else None
    )


def trial_folder(trainable: Any) -> Path | None:
    """Under Tune, the trial's folder in storage if that is a file system, else on this machine."""
    storage = trainable._storage
    if storage is None:
        return None
    local = storage.storage_filesystem.type_name == "local"
    return Path(storage.trial_fs_path if local else trainable.logdir)


class OwnFolder:
    """Keeps an algorithm that was given a folder from making another in ~/ray_results."""

    def _setup_logdir(self: Any) -> None:
        if self._storage is None and self.config.out:
            self._logdir = str(self.config.out)
        else:
            super()._setup_logdir()  # type: ignore[misc]

    @classmethod
    def _should_create_evaluation_env_runners(cls, config: Any) -> bool:
        """Evaluation runs the exported policy, and opens its environment only meanwhile."""
        return False
