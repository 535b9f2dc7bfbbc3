"""Sending a sweep, as it is on this machine now, to a cluster that `ray up` started."""

import base64
import json
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import mrfil_ray
from mrfil_ray.algorithms.connection import RAY
from mrfil_ray.data.load import locate
from mrfil_ray.errors import RunError
from mrfil_ray.experiments.shipping import copy, stage, tree_digest
from mrfil_ray.experiments.sweep_file import SweepFile

SUBMITTED = "mrfil/submitted"
"""In the head's home folder."""


def ray(*arguments: str | Path) -> int:
    return subprocess.call([*RAY, *map(str, arguments)])


def submit(
    cluster: Path, sweep: SweepFile, arguments: list[str], tmux: bool, say: Callable[[str], None]
) -> int:
    """Each submission gets a folder named by its digest, so none can run another's files."""
    for trial in sweep.trials:
        if demos := trial.given.get("demos"):  # A Minari id becomes its folder.
            sweep.paths.update(
                {k: str(locate(demos)) for k, v in sweep.paths.items() if v == demos}
            )
            trial.given["demos"] = str(locate(demos))
    with tempfile.TemporaryDirectory(prefix="mrfil-") as name:
        folder = Path(name)
        moved = stage(sweep, folder, ("demos", "expert"))
        copy(sweep.path, folder / "sweep" / sweep.path.name)
        paths = {written: moved[place] for written, place in sweep.paths.items() if place in moved}
        (folder / "paths.json").write_text(json.dumps(paths))
        digest = tree_digest(folder)
        say(f"Sending {sweep.path} (sha256 {sweep.digest[:16]}) in bundle {digest[:16]}.")
        if ray("rsync-up", cluster, f"{folder}/", f"~/{SUBMITTED}-{digest[:16]}/"):
            raise RunError(
                f"Could not copy the sweep to the head. Has `ray up {cluster}` been run?"
            )
    # `ray submit` joins its arguments unquoted, so they travel as one word that no shell reads.
    order = {
        "bundle": f"{SUBMITTED}-{digest[:16]}",
        "digest": digest,
        "arguments": [f"sweep/{sweep.path.name}", *arguments],
    }
    word = base64.b32encode(json.dumps(order).encode()).decode()
    script = Path(mrfil_ray.__file__).with_name("submit.py")
    return ray("submit", cluster, script, *(["--tmux"] if tmux else []), "--", f"order:{word}")
