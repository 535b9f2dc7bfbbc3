"""Imitation learning on Ray, for when environment steps are expensive.

`from mrfil_ray import MRFILConfig` works for every algorithm and config, as do the names in
`HOMES`. Each is imported when first used, so that the command line starts at once.
"""

import os
from importlib import import_module
from typing import Any

# ONNX Runtime would otherwise send usage events to Microsoft. It reads this when first imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

HOMES = {
    "connect": "algorithms.connection",
    "load_demos": "data",
    "UserError": "errors",
    "TrainedPolicy": "policies.trained",
}


def __getattr__(name: str) -> Any:
    return getattr(import_module(f"{__name__}.{HOMES.get(name, 'algorithms')}"), name)
