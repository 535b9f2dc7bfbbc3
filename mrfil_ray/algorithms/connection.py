"""Starting Ray, or joining a cluster."""

import os
import site
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import ray

from mrfil_ray.algorithms.ray_private import local_node
from mrfil_ray.errors import UserError

RAY = (sys.executable, "-m", "ray.scripts.scripts")
"""Ray's command line."""
OFFLINE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "off",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}
NICENESS = "RAY_worker_niceness"


def connect(address: str | None = None, dashboard: bool = False, **options: Any) -> str | None:
    """Join the cluster at `address`, or start a Ray that stays on this machine's loopback.

    Does nothing if Ray is up already. `options` go to `ray.init`. Returns the dashboard's address.
    """
    if ray.is_initialized():
        return None
    if address:
        try:
            return ray.init(address, **options).dashboard_url
        except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
            raise UserError(f"Cannot join the Ray cluster at '{address}': {error}") from None
    if dashboard:  # Workers get the user's home back.
        runtime = dict(options.get("runtime_env") or {})
        variables = {"HOME": str(Path.home()), **runtime.get("env_vars", {})}
        options["runtime_env"] = runtime | {"env_vars": variables}
    with loopback_only(dashboard):
        return ray.init("local", include_dashboard=dashboard, **options).dashboard_url


@contextmanager
def loopback_only(dashboard: bool) -> Iterator[None]:
    """A Ray started inside binds to loopback and looks nothing up."""
    # Workers can then import whatever this process can: module:Id above all.
    variables = OFFLINE | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    # Ray lowers its workers' priority, so on a busy machine a run would wait long for its reward.
    variables[NICENESS] = os.environ.get(NICENESS, "0")
    if dashboard:
        variables |= another_home()
    with inherited(variables), local_node(api_server=dashboard):
        yield


def another_home() -> dict[str, str]:
    """Ray's API server probes cloud metadata addresses unless its home holds a cluster's file.

    In the user's own home that file is the cluster launcher's, so Ray is given another. It is never
    removed, as the server may look at any time. The user's packages and token stay where they are.
    """
    home = Path(tempfile.mkdtemp(prefix="mrfil-ray-home-"))
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    variables = {"HOME": str(home), "PYTHONUSERBASE": site.getuserbase()}
    if not {"RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"} & os.environ.keys():
        if not (token := Path.home() / ".ray" / "auth_token").exists():
            subprocess.run([*RAY, "get-auth-token", "--generate"], capture_output=True, check=True)
        variables["RAY_AUTH_TOKEN_PATH"] = str(token)
    return variables


@contextmanager
def inherited(variables: Mapping[str, str]) -> Iterator[None]:
    """Environment variables for the processes that are started inside."""
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(before)
