"""The tables and the plot of docs/results.md, made from benchmarks/results/."""

import re
from dataclasses import replace
from pathlib import Path

import matplotlib as mpl
import numpy as np
import pandas as pd
from studies import RESULTS, STUDIES, Row

from mrfil_ray.experiments import plots
from mrfil_ray.experiments.results import Results, read_results

ROOT = Path(__file__).parents[1]


def runs_of(rows: list[Row], results: Results) -> pd.DataFrame:
    names = [row.name(seed) for row in rows for seed in range(row.seeds)]
    return results.trials[results.trials["trial"].isin(names)]


def steps_to_expert(runs: pd.DataFrame) -> str:
    steps = runs["steps_to_expert"].fillna(np.inf)
    if np.isinf(steps.median()):
        return f"not reached by {runs['env_steps'].min():,.0f}"
    most = "not reached" if np.isinf(steps.max()) else f"{steps.max():,.0f}"
    return f"{steps.median():,.0f} ({steps.min():,.0f} to {most})"


def markdown(head: list[str], lines: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(line)} |\n" for line in [head, ["---"] * len(head), *lines])


def table(rows: list[Row], results: Results) -> str:
    lines = []
    for row in rows:
        runs = runs_of([row], results)
        changes = (f"{key}={value}" for key, value in row.changes.items())
        line = [f"`{row.task}`", f"`{' '.join([row.algo, *changes])}`"]
        if runs.empty:
            lines.append([*line, "not run", *[""] * 5])
            continue
        median = runs.median(numeric_only=True)
        line += [
            f"{runs['env_steps'].min():,.0f}",
            f"{median['score']:.2f}",
            ", ".join(f"{score:.2f}" for score in runs["score"]),
            steps_to_expert(runs) if row.steps else "",
            f"{median['falls']:,.0f}",
            f"{median['wall_s']:.0f}",
        ]
        lines.append(line)
    head = ["Task", "Method", "Steps", "Score", "By seed", "Steps to expert", "Falls", "Seconds"]
    return markdown(head, lines)


def headline(results: Results) -> str:
    rows = [row for row in STUDIES["comparison"] if row.algo == "mrfil"]
    runs = [runs_of([row], results) for row in rows]
    lines = [
        ["Score of behaviour cloning", *(f"{own['bc_score'].median():.2f}" for own in runs)],
        ["Score of MRFIL at 25,000 steps", *(f"{own['score'].median():.2f}" for own in runs)],
        ["Its steps to expert level", *(steps_to_expert(own).split(" (")[0] for own in runs)],
    ]
    return markdown(["", *(f"`{row.task}`" for row in rows)], lines)


def plot(results: Results) -> None:
    compared = replace(results, trials=runs_of(STUDIES["comparison"], results), swept=[])
    with mpl.rc_context(plots.STYLE | {"svg.hashsalt": "fixed"}):
        if figure := plots.learning_curves(compared):
            figure.savefig(ROOT / "docs/comparison.svg", metadata={"Date": None})


def filled(text: str, results: Results) -> str:
    """With each `<!-- table NAME -->` followed by that table."""

    def fill(found: re.Match[str]) -> str:
        name = found[2]
        return found[1] + (
            headline(results) if name == "headline" else table(STUDIES[name], results)
        )

    return re.sub(r"(<!-- table (\w+) -->\n\n)(?:\|.*\n)*", fill, text)


def write_page() -> None:
    results = read_results(RESULTS)
    plot(results)
    for path in (ROOT / "README.md", ROOT / "docs/results.md"):
        path.write_text(filled(path.read_text(), results))
