"""Runs a sweep on a cluster's head.

    ray submit cluster.yaml mrfil_ray/submit.py -- tune_configs/NAME.yaml [--out DIR] [--resume]

That reads the copy of the file that `ray up` made. `mrfil submit` sends the present one first.
"""

import base64
import json
import os
import sys
from pathlib import Path

import yaml


def main(arguments: list[str]) -> None:
    launcher = Path.home() / "ray_bootstrap_config.yaml"
    if not launcher.exists():
        sys.exit("This script runs on a cluster's head. On one machine, use `mrfil sweep`.")
    provider = yaml.safe_load(launcher.read_bytes())["provider"]
    order = None
    if arguments and arguments[0].startswith("order:"):
        order = json.loads(base64.b32decode(arguments[0].removeprefix("order:")))
    folder = Path.home() / (order["bundle"] if order else "mrfil/project")
    os.chdir(folder)
    sys.path.insert(0, str(folder))  # So that the package, too, is the one that was sent.

    from mrfil_ray.cli.main import main as mrfil
    from mrfil_ray.experiments.shipping import tree_digest

    if order is None:
        print("Running the head's copy of the sweep file. To send yours first: `mrfil submit`.")
    elif tree_digest(folder) != order["digest"]:
        sys.exit(f"{folder} is not what was sent. Delete it, and submit again.")
    else:
        arguments = [*order["arguments"], "--paths", "paths.json"]
    nodes = 1 + len(provider.get("worker_ips", []))
    cluster = ["--address", "auto", "--nodes", str(nodes), "--storage", provider["shared_storage"]]
    mrfil(["sweep", *cluster, *arguments])


if __name__ == "__main__":
    main(sys.argv[1:])
