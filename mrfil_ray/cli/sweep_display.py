"""The terminal during a sweep."""

import shlex
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path

from rich.console import Console
from rich.live import Live
from rich.table import Table

from mrfil_ray.algorithms.connection import connect
from mrfil_ray.cli.results_display import conclude, table_of
from mrfil_ray.cli.terminal import chatter_to, console, figure
from mrfil_ray.experiments import machines
from mrfil_ray.experiments.storage import Storage
from mrfil_ray.experiments.sweep import Board, Sweep, claimed
from mrfil_ray.experiments.tables import success
from mrfil_ray.experiments.train import stopping_gently

ORDER = ("running", "retrying", "failed", "stopped", "waiting", "stopped early", "finished")
LINES_EVERY_S = 30


def list_trials(sweep: Sweep, address: str | None) -> None:
    if address:
        connect(address, logging_level="error")
    shares = sweep.shares(machines.machines() if address else [machines.this_machine()])
    table = Table("Trial", "Steps", "Evaluation episodes", "CPUs", "GPUs", box=None)
    table.columns[0].overflow = "fold"
    for name, plan in sweep.plans.items():
        share = (f"{shares[name].get(kind, 0):g}" for kind in ("CPU", "GPU"))
        table.add_row(name, f"{plan.settings.steps:,}", str(plan.evaluation_episodes()), *share)
    console().print(table)
    console().print(total(sweep))


def total(sweep: Sweep) -> str:
    plans = sweep.plans.values()
    steps, most = (
        sum(p.settings.steps for p in plans),
        sum(p.most_evaluation_steps() for p in plans),
    )
    return f"{len(plans)} trials: {steps:,} steps to learn and at most {most:,} to evaluate."


def board_table(board: Board, most: int) -> Table:
    counts = Counter(row["status"] for row in board.values())
    caption = ", ".join(f"{counts[status]} {status}" for status in ORDER if counts[status])
    shown = sorted(board.items(), key=lambda item: ORDER.index(item[1]["status"]))[:most]
    rows = [
        {
            "Trial": name,
            "Status": row["status"],
            "Phase": row.get("phase", "") if row["status"] == "running" else "",
            "Steps": figure(row.get("env_steps")),
            "Success": success(row),
            "Score": figure(row.get("score"), 2),
            "Return": figure(row.get("eval_return"), 1),
            "Falls": figure(row.get("falls")),
            "Health": row.get("health") or "",
            "Machine": row.get("node", ""),
        }
        for name, row in shown
    ]
    return table_of(rows, "Trial", caption=caption, caption_justify="left")


class BoardView:
    """Redrawn in place on a terminal, and printed now and then elsewhere."""

    def __init__(self, out: Console) -> None:
        self.out, self.printed = out, time.monotonic()
        self.live = Live(
            console=out,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )

    def show(self, board: Board) -> None:
        if self.out.is_terminal:
            self.live.update(board_table(board, max(self.out.height - 4, 5)), refresh=True)
        elif time.monotonic() - self.printed > LINES_EVERY_S:
            self.printed = time.monotonic()
            self.out.print(board_table(board, 20))


def announce(
    out: Console, sweep: Sweep, storage: Storage, dashboard: str | None, remote: bool
) -> None:
    for text in sorted(
        {f"{f.level.capitalize()}: {f.text}" for p in sweep.plans.values() for f in p.findings}
    ):
        out.print(text)
    out.print(total(sweep))
    lines = [("Sweep file", f"{sweep.file.path.name}, sha256 {sweep.file.digest[:16]}")]
    sources = {p.settings.demos or p.settings.task: p.demos_digest for p in sweep.plans.values()}
    lines += [
        ("Demonstrations", f"{name}, sha256 {digest[:16]}")
        for name, digest in sources.items()
        if digest
    ]
    lines += [
        ("Machine", f"{m.address}: {m.cpus} CPUs, {m.gpus} GPUs") for m in machines.machines()
    ]
    board = f"tensorboard --logdir {shlex.quote(storage.where)}"
    lines += [("Folder", storage.where), ("TensorBoard", board)]
    if remote:
        forwarded = f"ray exec cluster.yaml -p 6006 {shlex.quote(board)}"
        lines += [("  from afar", f"{forwarded}, then open http://localhost:6006")]
    lines += (
        [("Ray dashboard", f"http://{dashboard} (its token: ray get-auth-token)")]
        if dashboard
        else []
    )
    lines += [("  on a cluster", "ray dashboard cluster.yaml, then open http://localhost:8265")]
    for name, text in lines:
        out.print(f"{name:<16}{text}")


def watch_sweep(sweep: Sweep, where: str, resume: bool, address: str | None, nodes: int) -> int:
    """Returns the exit status."""
    with ExitStack() as exits:
        storage = exits.enter_context(closing(Storage(where)))
        exits.enter_context(claimed(storage, resume, sweep.interrupt))
        out = exits.enter_context(chatter_to(storage.local / "ray.log"))
        exits.callback(sweep.close)
        if nodes > 1:
            out.print(f"Waiting for {nodes} machines.")
        shipped = Path(exits.enter_context(tempfile.TemporaryDirectory(prefix="mrfil-")))
        dashboard = sweep.start(storage, address, nodes, shipped)
        exits.enter_context(stopping_gently(sweep.interrupt))  # Starting Ray sets its own handler.
        announce(out, sweep, storage, dashboard, remote=bool(address))
        view = BoardView(out)
        with view.live:
            sweep.run(storage, view.show)
        out.print(board_table(sweep.board, 40))
        out.print()
        conclude(out, storage)
        for name, row in sweep.board.items():
            if row["status"] == "failed":
                out.print(f"Failed: {name}: {row['error']}")
        statuses = {row["status"] for row in sweep.board.values()}
        if statuses <= {"finished", "stopped early"}:
            return 0
        out.print("Not every trial finished. To go on, run the same command with --resume.")
        return 1 if "failed" in statuses else 130
