"""Two trials on two cores beside one on one, and a report on 500 trials.

python benchmarks/sweeps.py
"""

import json
import shutil
import tempfile
from pathlib import Path

import yaml
from measure import MRFIL, measure

with tempfile.TemporaryDirectory() as name:
    folder, seconds = Path(name), []
    for count in (1, 2):
        sweep = {"task": "hopper", "steps": 5000, "grid": {"seed": list(range(count))}}
        (file := folder / f"{count}.yaml").write_text(json.dumps(sweep))
        command = [*MRFIL, "sweep", file, "--out", folder / str(count)]
        seconds.append(measure(command, cores=set(range(count))).wall_s)
    one, two = seconds
    print(f"One trial on one core {one:.0f} s, two on two {two:.0f} s: ratio {two / one:.2f}")

    source = folder / "2/trials/seed=0"
    config = yaml.safe_load((source / "config.yaml").read_text())
    for i in range(500):
        (trial := folder / f"many/trials/{i}").mkdir(parents=True)
        shutil.copy(source / "summary.json", trial)
        swept = {"seed": i % 5, "tau": 2.0 ** (i // 5 % 5), "threshold_quantile": i // 25 % 5 / 5}
        task = ("hopper", "walker2d", "halfcheetah", "ant")[i // 125]
        (trial / "config.yaml").write_text(yaml.safe_dump(config | swept | {"task": task}))
    print(f"A report on 500 trials: {measure([*MRFIL, 'report', folder / 'many']).wall_s:.1f} s")
