"""Every use of Ray's private names. Check this file when the Ray pin moves."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import ray
from ray._private import ray_constants, services
from ray._private.node import Node


@contextmanager
def local_node(api_server: bool) -> Iterator[None]:
    """What `ray.init` has no option for, for a Ray that is started inside.

    Ray reads the variable that keeps it on loopback only when it is imported, which may have been
    before this package was. With the dashboard off, it also starts an API server and an autoscaler
    that nothing uses, and each costs a second.
    """
    before = ray_constants.ENABLE_RAY_CLUSTER, services.start_api_server, Node.start_monitor
    ray_constants.ENABLE_RAY_CLUSTER = False
    if not api_server:
        services.start_api_server = lambda *args, **kwargs: (None, None)
        Node.start_monitor = lambda self: None  # type: ignore[method-assign]
    try:
        yield
    finally:
        ray_constants.ENABLE_RAY_CLUSTER, services.start_api_server = before[:2]
        Node.start_monitor = before[2]  # type: ignore[method-assign]


@contextmanager
def config_stays_local() -> Iterator[None]:
    """RLlib puts its config in the object store even with no remote env runner to read it.

    That takes a running Ray, and fails on an environment or an expert that cannot be pickled.
    """
    from ray.rllib.env import env_runner_group

    class Unstored:
        def put(self, value: Any) -> Any:
            return value

        def __getattr__(self, name: str) -> Any:
            return getattr(ray, name)

    vars(env_runner_group)["ray"] = Unstored()
    try:
        yield
    finally:
        vars(env_runner_group)["ray"] = ray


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
    """Keeps RLlib's Algorithm from setting up what a run has of its own."""

    def _setup_logdir(self: Any) -> None:
        """An algorithm that was given a folder makes no other in ~/ray_results."""
        if self._storage is None and self.config.out:
            self._logdir = str(self.config.out)
        else:
            super()._setup_logdir()  # type: ignore[misc]

    @staticmethod
    def _get_env_id_and_creator(env: Any, config: Any) -> tuple[Any, None]:
        """The run's plan makes the environment, which may be given in forms that RLlib refuses."""
        return env if isinstance(env, str) else None, None

    @classmethod
    def _should_create_evaluation_env_runners(cls, config: Any) -> bool:
        """Evaluation runs the exported policy, and opens its environment only meanwhile."""
        return False
