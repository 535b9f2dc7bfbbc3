"""Writes a report, and prints its main table."""

from rich.console import Console
from rich.table import Table

from mrfil_ray.experiments.report import number, write_report
from mrfil_ray.experiments.results import comparison
from mrfil_ray.experiments.storage import Storage

MOST_ROWS = 40


def conclude(out: Console, storage: Storage) -> None:
    rows = comparison(write_report(storage)).to_dict("records")
    table = Table(
        "Task", "Method", "Finished", "Score", "Return", "Steps to expert", "Falls", box=None
    )
    table.columns[1].overflow = "fold"
    for row in rows[:MOST_ROWS]:
        finished = f"{row['finished']:.0f} of {row['trials']}"
        numbers = (
            number(row["score"], 2),
            number(row["final_return"], 1),
            number(row["steps_to_expert"]),
            number(row["falls"]),
        )
        table.add_row(row["task"], row["method"], finished, *numbers)
    out.print(table)
    out.print(f"Medians over seeds. Wrote report.html and results.csv in {storage.where}")
