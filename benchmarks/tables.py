"""The tables of the README and docs/results.md, in Markdown."""

import numpy as np
import pandas as pd
from cells import by_seed, markdown
from own_tables import OWN_TABLES
from studies import ABLATIONS, COUNTS, STUDIES, Row

from mrfil_ray.experiments.results import Results


def runs_of(rows: list[Row], results: Results) -> pd.DataFrame:
    names = [row.name(seed) for row in rows for seed in row.each_seed]
    return results.trials[results.trials["trial"].isin(names)]


def steps_to_expert(runs: pd.DataFrame) -> str:
    steps = runs["steps_to_expert"].fillna(np.inf)
    if np.isinf(steps.median()):
        return f"not reached by {runs['env_steps'].min():,.0f}"
    if len(steps) == 1:
        return f"{steps.median():,.0f}"
    most = "not reached" if np.isinf(steps.max()) else f"{steps.max():,.0f}"
    return f"{steps.median():,.0f} ({steps.min():,.0f} to {most})"


def at_budget(row: Row, results: Results) -> str:
    """The scores at the row's own steps, though another study may have taken its runs further."""
    curves = results.curves
    own = curves["trial"].isin(runs_of([row], results)["trial"])
    return by_seed(curves.loc[own & (curves["env_steps"] == row.steps), "score"])


def whole_runs(study: str, results: Results) -> str:
    lines = []
    for row in STUDIES[study]:
        runs = runs_of([row], results)
        words = row.words if study == "recordings" else []
        line = {"Task": f"`{row.task}`", "Method": f"`{' '.join([row.algo, *words])}`"}
        line |= {"Steps": "", "Score": by_seed(runs["score"])}
        if not runs.empty:
            median = runs.median(numeric_only=True)
            line |= {
                "Steps": f"{runs['env_steps'].min():,.0f}",
                "Steps to expert": steps_to_expert(runs) if row.steps else "",
                "Falls": f"{median['falls']:,.0f}",
            }
            if study == "comparison":
                line["Seconds"] = f"{median['wall_s']:.0f}"
            if study in ("recordings", "fast"):
                later = results.curves.merge(runs["trial"]).query("env_steps > 0")
                line["BC"] = f"{median['bc_score']:.2f}"
                line["Lowest"] = f"{later['score'].min():.2f}"
        lines.append(line)
    table = pd.DataFrame(lines).fillna("")
    return markdown(list(table), table.to_numpy().tolist())


def counts(results: Results) -> str:
    lines: dict[tuple[str, str], list[str]] = {}
    for row in STUDIES["counts"]:
        line = lines.setdefault((row.task, row.algo), [f"`{row.task}`", f"`{row.algo}`"])
        line.append(at_budget(row, results))
    return markdown(["Task", "Method", *map(str, COUNTS)], list(lines.values()))


def ablation(results: Results) -> str:
    lines = []
    for label, changes in ABLATIONS.items():
        rows = [row for row in STUDIES["ablation"] if row.changes == changes]
        setting = " ".join(f"`{word}`" for word in rows[0].words)
        lines.append([label, setting, *(at_budget(row, results) for row in rows)])
    return markdown(["", "Setting", *(f"`{row.task}`" for row in rows)], lines)


def headline(results: Results) -> str:
    rows = STUDIES["comparison"]

    def each(algo: str) -> list[pd.DataFrame]:
        return [runs_of([row], results) for row in rows if row.algo == algo]

    def steps(algo: str) -> list[str]:
        return [steps_to_expert(runs).split(" (")[0] for runs in each(algo)]

    lines = [
        ["Score of behaviour cloning", *(f"{r['score'].median():.2f}" for r in each("bc"))],
        ["Score of MRFIL at 25,000 steps", *(f"{r['score'].median():.2f}" for r in each("mrfil"))],
        ["Steps to expert level: MRFIL", *steps("mrfil")],
        ["SAM from a BC start", *steps("sam-bc")],
        ["SAM", *steps("sam")],
        ["GAIL", *steps("gail")],
    ]
    return markdown(["", *(f"`{row.task}`" for row in rows if row.algo == "mrfil")], lines)


def table(name: str, results: Results) -> str:
    if name in OWN_TABLES:
        return OWN_TABLES[name]()
    own = {"headline": headline, "counts": counts, "ablation": ablation}
    return own[name](results) if name in own else whole_runs(name, results)
