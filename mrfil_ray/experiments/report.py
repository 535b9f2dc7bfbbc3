"""report.html and results.csv."""

import time
from pathlib import Path
from typing import Any

import jinja2

from mrfil_ray import files
from mrfil_ray.experiments import plots, tables
from mrfil_ray.experiments.comparison import Comparison, compare
from mrfil_ray.experiments.results import FILES, NUMBERS, Results, read_results
from mrfil_ray.experiments.storage import Storage


def as_text(cell: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell


def spreadsheet(results: Results) -> str:
    counts = [name for name in NUMBERS if "steps" in name] + ["falls", "seed"]
    table = results.labelled().drop(columns="return").astype({"chosen": "string"}).map(as_text)
    return table.astype(dict.fromkeys(counts, "Int64")).to_csv(index=False)


def page(results: Results, comparisons: list[Comparison], title: str) -> str:
    trials, sections = results.labelled(), []
    for place, comparison in enumerate(comparisons):
        curves = (plots.success_curves, plots.learning_curves) if place < plots.MOST_PANELS else ()
        figures = [plots.svg(draw, results, comparison.condition) for draw in curves]
        sections.append((comparison.condition, tables.method_rows(comparison), figures))
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string(Path(__file__).with_name("report.html").read_text())
    return template.render(
        title=title,
        written=time.strftime("%Y-%m-%d %H:%M %Z"),
        counts=trials["status"].value_counts().to_dict(),
        verdicts=tables.verdict_rows(comparisons),
        sections=sections,
        sensitivity=plots.svg(plots.sensitivity, results),
        variances=plots.svg(plots.variances, results),
        trials=tables.trial_rows(trials),
        most_lines=plots.MOST_LINES,
        most_panels=plots.MOST_PANELS,
    )


def write_report(storage: Storage) -> list[Comparison]:
    storage.pull(wanted=lambda name: name.endswith(FILES))
    results = read_results(storage.local)
    comparisons = compare(results)
    files.write(storage.local / "results.csv", spreadsheet(results))
    files.write(storage.local / "report.html", page(results, comparisons, Path(storage.root).name))
    storage.push()
    return comparisons
