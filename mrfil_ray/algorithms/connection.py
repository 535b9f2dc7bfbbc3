"""Starting Ray, or joining a cluster."""

import os
import sys
from typing import Any
from unittest import mock

import ray

from mrfil_ray.algorithms.ray_private import loopback_only
from mrfil_ray.errors import UserError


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
    # Workers inherit this, and can then import whatever this process can: module:Id above all.
    importable = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    with loopback_only(dashboard), mock.patch.dict(os.environ, importable):
        return ray.init("local", include_dashboard=dashboard, **options).dashboard_url
