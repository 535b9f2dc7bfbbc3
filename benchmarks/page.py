"""Fills the README and docs/results.md from benchmarks/results/."""

import re
from dataclasses import replace

import matplotlib as mpl
from stored import stored_results
from studies import ROOT, STUDIES
from tables import runs_of, table

from mrfil_ray.experiments import plots
from mrfil_ray.experiments.results import Results


def plot(study: str, results: Results) -> None:
    compared = replace(results, trials=runs_of(STUDIES[study], results), swept=[])
    with mpl.rc_context(plots.STYLE | {"svg.hashsalt": "fixed"}):
        if not compared.trials.empty and (figure := plots.learning_curves(compared)):
            figure.savefig(ROOT / f"docs/{study}.svg", metadata={"Date": None})


def filled(text: str, results: Results) -> str:
    """With each `<!-- table NAME -->` followed by that table."""
    marked = r"(<!-- table (\w+) -->\n\n)(?:\|.*\n)*"
    return re.sub(marked, lambda found: found[1] + table(found[2], results), text)


def write_page() -> None:
    results = stored_results()
    for study in ("comparison", "regime"):
        plot(study, results)
    for path in (ROOT / "README.md", ROOT / "docs/results.md"):
        path.write_text(filled(path.read_text(), results))
