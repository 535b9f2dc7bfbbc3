"""report.html and results.csv."""

import math
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from mrfil_ray import files
from mrfil_ray.experiments import plots
from mrfil_ray.experiments.results import FILES, NUMBERS, SUCCESS, Results, comparison, read_results
from mrfil_ray.experiments.storage import Storage

TEXTS = ("chosen", "health", "error")


def number(value: Any, digits: int = 0) -> str:
    return "" if pd.isna(value) else "not reached" if math.isinf(value) else f"{value:,.{digits}f}"


def success(row: Mapping[Any, Any], prefix: str = "") -> str:
    """A policy's success rate with its interval, or nothing where no outcome is known."""
    rate, low, high = (number(row.get(prefix + name), 2) for name in SUCCESS)
    return f"{rate} ({low} to {high})" if low else rate


def as_text(cell: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell


def page(results: Results, title: str) -> str:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"number": number, "success": success}
    template = environment.from_string(Path(__file__).with_name("report.html").read_text())
    return template.render(
        title=title,
        written=time.strftime("%Y-%m-%d %H:%M %Z"),
        counts=results.trials["status"].value_counts().to_dict(),
        methods=comparison(results).to_dict("records"),
        trials=results.trials.fillna(dict.fromkeys(TEXTS, "")).to_dict("records"),
        known=results.trials.notna().any().to_dict(),
        figures=dict(plots.drawn(results)),
        most_lines=plots.MOST_LINES,
    )


def write_report(storage: Storage) -> Results:
    storage.pull(wanted=lambda name: name.endswith(FILES))
    results = read_results(storage.local)
    counts = [name for name in NUMBERS if "steps" in name] + ["falls", "seed"]
    table = results.trials.astype({"chosen": "string"}).map(as_text)
    table = table.astype(dict.fromkeys(counts, "Int64"))
    files.write(storage.local / "results.csv", table.to_csv(index=False))
    files.write(storage.local / "report.html", page(results, Path(storage.root).name))
    storage.push()
    return results
