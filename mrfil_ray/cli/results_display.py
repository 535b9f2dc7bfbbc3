"""Writes a report, and prints its main table."""

from typing import Any

from rich.console import Console
from rich.table import Column, Table

from mrfil_ray.experiments.report import number, success, write_report
from mrfil_ray.experiments.results import comparison
from mrfil_ray.experiments.storage import Storage

MOST_ROWS = 40


def table_of(rows: list[dict[str, str]], folded: str, **options: Any) -> Table:
    """Without the columns that are empty. Text in the column `folded` is never cut."""
    names = [name for name in rows[0] if any(row[name] for row in rows)]
    columns = (Column(name, overflow="fold" if name == folded else "ellipsis") for name in names)
    table = Table(*columns, box=None, **options)
    for row in rows:
        table.add_row(*(row[name] for name in names))
    return table


def headline(row: dict[Any, Any], prefix: str) -> str:
    """A policy's success rate, or else its score, or else its return."""
    score, mean = number(row[f"{prefix}score"], 2), number(row[f"{prefix}return"], 1)
    return success(row, prefix) or score or mean


def conclude(out: Console, storage: Storage) -> None:
    rows = [
        {
            "Task": row["task"],
            "Method": row["method"],
            "Finished": f"{row['finished']:.0f} of {row['trials']}",
            "Success": success(row),
            "Score": number(row["score"], 2),
            "Return": number(row["final_return"], 1),
            "Chosen": headline(row, "chosen_"),
            "BC": headline(row, "bc_"),
            "Steps to expert": number(row["steps_to_expert"]),
            "Falls": number(row["falls"]),
        }
        for row in comparison(write_report(storage)).to_dict("records")[:MOST_ROWS]
    ]
    out.print(table_of(rows, "Method"))
    out.print(
        "Medians over seeds, of the last policy. The chosen one and BC show their success rate, "
        "or else score, or else return."
    )
    out.print(f"Wrote report.html and results.csv in {storage.where}")
