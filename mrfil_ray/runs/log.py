"""progress.csv and TensorBoard events: a row per iteration."""

import csv
import io
import math
from pathlib import Path
from typing import Any

from tensorboardX import SummaryWriter
from tensorboardX.summary import hparams

from mrfil_ray import files
from mrfil_ray.settings import RunSettings

Row = dict[str, Any]
ALWAYS = ("iteration", "phase", "env_steps", "wall_s", "falls", "episodes", "eval_return", "score")
RESULTS = ("score", "eval_return", "success_", "train_", "falls", "episodes", "intervention")
REWARD = ("reward", "standing", "variance", "threshold", "discriminator", "ipm", "bonus")
TIME = ("wall_s", "late_", "idle_", "weights_version", "steps_without_updates")


def tag(name: str) -> str:
    if name.startswith(RESULTS):
        return f"1_result/{name}"
    if name.startswith(REWARD):
        return f"2_reward/{name}"
    if name.startswith("corollary_"):
        return f"4_corollary/{name.removeprefix('corollary_')}"
    return f"5_time/{name}" if name.startswith(TIME) else f"3_learner/{name}"


def read_rows(path: Path) -> list[Row]:
    """Whole lines only: a kill may have cut the last one."""
    text = path.read_text() if path.exists() else ""
    return list(csv.DictReader(io.StringIO(text[: text.rfind("\n") + 1])))


class ProgressLog:
    def __init__(self, folder: Path, settings: RunSettings, iteration: int, env_steps: int) -> None:
        """Rows after `iteration` are dropped: the run goes on from there, and writes them anew."""
        self.path = folder / "progress.csv"
        before = read_rows(self.path)
        self.rows = [row for row in before if int(row["iteration"]) <= iteration]
        self.columns = list(before[0] if before else ALWAYS)
        self.rewrite()
        self.events = SummaryWriter(str(folder), purge_step=env_steps + 1 if before else None)
        values = {
            k: v if isinstance(v, int | float) else str(v) for k, v in settings if v is not None
        }
        for summary in hparams(
            values, {tag(name): 0 for name in ("score", "eval_return", "success_rate", "falls")}
        )[:2]:
            self.events.file_writer.add_summary(summary)

    def lines(self, rows: list[Row], header: bool) -> str:
        writer = csv.DictWriter(text := io.StringIO(), self.columns, lineterminator="\n")
        if header:
            writer.writeheader()
        writer.writerows(rows)
        return text.getvalue()

    def rewrite(self) -> None:
        files.write(self.path, self.lines(self.rows, header=True))

    def add(self, row: Row) -> None:
        self.rows.append({k: f"{v:.7g}" if isinstance(v, float) else v for k, v in row.items()})
        if new := [name for name in row if name not in self.columns]:
            self.columns += new
            self.rewrite()
        else:
            with self.path.open("a") as file:
                file.write(self.lines(self.rows[-1:], header=False))
        for name, value in row.items():
            if name not in ALWAYS[:3] and isinstance(value, int | float) and math.isfinite(value):
                self.events.add_scalar(tag(name), value, row["env_steps"])
        self.events.flush()

    def close(self) -> None:
        self.events.close()
