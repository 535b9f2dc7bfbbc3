"""Loading the paper's 15,000 episodes of 1,000 steps, beside the bare library's read.

python benchmarks/loading.py
"""

import json
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from measure import MRFIL, measure

from mrfil_ray.data import Demonstrations, load_demos
from mrfil_ray.data.readers import arrow, hdf5, npz, table  # noqa: F401 (imports are not timed)
from mrfil_ray.tasks import task_demos

LENGTH = 1000


def arrays(episodes: int) -> dict[str, np.ndarray]:
    """One of Hopper's episodes over and over, with noise so that nothing compresses."""
    one = load_demos(task_demos({"task": "hopper"}))
    rng, rows = np.random.default_rng(0), slice(one.starts[-1], None)
    seen = np.concatenate([one.observations[rows], one.next_observations[-1:]])
    seen = seen + 1e-3 * rng.standard_normal((episodes, *seen.shape), np.float32)
    actions = one.actions[rows] * (1 - 1e-3 * rng.random((episodes, LENGTH, 3), np.float32))
    return {
        "observations": seen[:, :-1].reshape(-1, 11),
        "next_observations": seen[:, 1:].reshape(-1, 11),
        "actions": actions.reshape(-1, 3),
        "rewards": rng.random(episodes * LENGTH, np.float32),
        "terminals": np.zeros(episodes * LENGTH, bool),
        "timeouts": np.tile(one.timeouts[rows], episodes),
    }


def write(data: dict[str, np.ndarray], folder: Path) -> None:
    np.savez(folder / "own.npz", **data)
    with h5py.File(folder / "d4rl.hdf5", "w") as file:
        file.update(data)
    with h5py.File(folder / "minari.hdf5", "w") as file:
        for start in range(0, len(data["actions"]), LENGTH):
            own = {name: column[start : start + LENGTH] for name, column in data.items()}
            seen = np.concatenate([own["observations"], own["next_observations"][-1:]])
            file.create_group(f"episode_{start // LENGTH}").update(
                observations=seen,
                actions=own["actions"],
                rewards=own["rewards"],
                terminations=own["terminals"],
                truncations=own["timeouts"],
            )
    vectors = {name: column for name, column in data.items() if column.ndim == 2}
    singles = {name: column for name, column in data.items() if column.ndim == 1}
    wide = {f"{name}_{i}": c for name, v in vectors.items() for i, c in enumerate(v.T)}
    pq.write_table(pa.table(wide | singles), folder / "wide.parquet")
    lists = {
        n: pa.FixedSizeListArray.from_arrays(v.ravel(), v.shape[1]) for n, v in vectors.items()
    }
    pq.write_table(pa.table(lists | singles), folder / "lists.parquet")


def bare(path: Path) -> object:
    if path.suffix == ".npz":
        return dict(np.load(path))
    if path.suffix == ".parquet":
        return pq.read_table(path)
    with h5py.File(path) as file:
        groups = [file] if "actions" in file else file.values()
        return [{name: item[()] for name, item in group.items()} for group in groups]


def timed(reader: str, path: Path) -> None:
    """In a process of its own, whose peak memory is then this read's."""
    before, began = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
    read = bare(path) if reader == "bare" else load_demos(path)
    seconds = time.perf_counter() - began
    grown = 1024 * (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
    size = sum(c.nbytes for c in read.columns().values()) if isinstance(read, Demonstrations) else 1
    print(json.dumps([seconds, grown / size]))


def call(*arguments: object) -> str:
    return subprocess.check_output([sys.executable, __file__, *map(str, arguments)], text=True)


def train_on(path: Path) -> None:
    """Two trials at once, and how much of the demonstrations each holds for itself."""
    quick = dict.fromkeys(("bc_updates", "model_updates", "ensemble_updates"), 1500)
    sweep = {"env": "Hopper-v5", "demos": str(path), "steps": 500, "eval_episodes": 0, **quick}
    (file := path.with_name("sweep.yaml")).write_text(
        json.dumps(sweep | {"grid": {"seed": [0, 1]}})
    )
    most = {"rss": 0, "pss": 0}

    def look(family: list) -> None:
        maps = [m for member in family for m in member.memory_maps() if m.path.endswith(".npy")]
        most.update({kind: max(most[kind], sum(getattr(m, kind) for m in maps)) for kind in most})

    cost = measure([*MRFIL, "sweep", file, "--out", path.with_name("out")], look=look)
    print(
        f"Two trials on {path.stat().st_size / 1e9:.2f} GB took {cost.wall_s:.0f} s. Their "
        f"processes mapped {most['rss'] / 1e9:.2f} GB, in {most['pss'] / 1e9:.2f} GB of memory."
    )


def main() -> None:
    for episodes in (3750, 15_000):
        folder = Path(tempfile.mkdtemp())
        try:
            call("write", episodes, folder)
            for path in sorted(folder.iterdir()):
                (base, _), (ours, memory) = (
                    min(json.loads(call(reader, path)) for _ in range(2))
                    for reader in ("bare", "ours")
                )
                print(
                    f"{episodes:>6} episodes {path.name:<14} {ours:5.2f} s, {ours / base:.2f} x "
                    f"the bare read, {memory:.2f} x the arrays in memory",
                    flush=True,
                )
            if episodes == 15_000:
                train_on(folder / "own.npz")
        finally:
            shutil.rmtree(folder)


if len(sys.argv) == 1:
    main()
elif sys.argv[1] == "write":
    write(arrays(int(sys.argv[2])), Path(sys.argv[3]))
else:
    timed(sys.argv[1], Path(sys.argv[2]))
