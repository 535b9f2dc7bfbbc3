"""Runs a `mrfil` command against two Ray nodes on loopback, one with two logical GPUs."""

import sys

from ray.cluster_utils import Cluster

from mrfil_ray.algorithms.connection import loopback_only
from mrfil_ray.cli.main import main

with loopback_only(dashboard=False):
    cluster = Cluster()
    try:
        cluster.add_node(num_cpus=3, num_gpus=2, include_dashboard=False)
        cluster.add_node(num_cpus=1, num_gpus=0)
        main([*sys.argv[1:], "--address", cluster.address, "--nodes", "2"])
    finally:
        cluster.shutdown()
