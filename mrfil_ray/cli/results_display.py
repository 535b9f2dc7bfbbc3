"""Writes a report, and prints its main tables."""

from collections.abc import Mapping, Sequence
from typing import Any

from rich.console import Console
from rich.table import Column, Table

from mrfil_ray.experiments.report import write_report
from mrfil_ray.experiments.storage import Storage
from mrfil_ray.experiments.tables import method_rows, verdict

MOST_CONDITIONS, MOST_METHODS = 8, 12
PAGE_ONLY = ("Worst to best", "Lead over BC", "Seconds")


def table_of(rows: Sequence[Mapping[str, object]], folded: str, **options: Any) -> Table:
    """Without the columns that are empty. Text in the column `folded` is never cut."""
    names = [name for name in rows[0] if any(str(row[name]) for row in rows)]
    columns = (Column(name, overflow="fold" if name == folded else "ellipsis") for name in names)
    table = Table(*columns, box=None, **options)
    for row in rows:
        table.add_row(*(str(row[name]) for name in names))
    return table


def conclude(out: Console, storage: Storage) -> None:
    comparisons = write_report(storage)
    for comparison in comparisons[:MOST_CONDITIONS]:
        said = verdict(comparison)
        out.print(f"Best on {comparison.condition}: {said['Best method']}")
        for other, lead in (("BC", "Lead over BC"), (said.get("Next method"), "Lead over it")):
            if str(said.get(lead, "")):
                out.print(f"  Lead in {said['Measure']} over {other}: {said[lead]}")
        rows = method_rows(comparison)
        hidden = {*PAGE_ONLY, *(["Return"] if "Score" in rows[0] else [])}
        shown = [
            {name: cell for name, cell in row.items() if name not in hidden}
            for place, (entry, row) in enumerate(zip(comparison.entries, rows, strict=True))
            if place < MOST_METHODS or entry is comparison.bc
        ]
        out.print(table_of(shown, "Method"))
        if len(rows) > len(shown):
            out.print(f"The report has {len(rows) - len(shown)} more methods.")
        out.print()
    if len(comparisons) > MOST_CONDITIONS:
        out.print(f"The report has {len(comparisons) - MOST_CONDITIONS} more conditions.")
    out.print("Means over finished seeds, of the last policy, with 95% intervals.")
    out.print(f"Wrote report.html and results.csv in {storage.where}")
