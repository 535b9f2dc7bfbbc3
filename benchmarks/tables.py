"""The tables of the README and docs/results.md, in Markdown."""

import numpy as np
import pandas as pd
from studies import ABLATIONS, ARMS, CHOICES, COUNTS, STUDIES, Row

from mrfil_ray.experiments.results import Results


def runs_of(rows: list[Row], results: Results) -> pd.DataFrame:
    names = [row.name(seed) for row in rows for seed in range(row.seeds)]
    return results.trials[results.trials["trial"].isin(names)]


def steps_to_expert(runs: pd.DataFrame) -> str:
    steps = runs["steps_to_expert"].fillna(np.inf)
    if np.isinf(steps.median()):
        return f"not reached by {runs['env_steps'].min():,.0f}"
    if len(steps) == 1:
        return f"{steps.median():,.0f}"
    most = "not reached" if np.isinf(steps.max()) else f"{steps.max():,.0f}"
    return f"{steps.median():,.0f} ({steps.min():,.0f} to {most})"


def by_seed(scores: pd.Series) -> str:
    seeds = ", ".join(f"{score:.2f}" for score in scores)
    return f"**{scores.median():.2f}** ({seeds})" if len(scores) > 1 else seeds or "not run"


def at_budget(row: Row, results: Results) -> str:
    """The scores at the row's own steps, though another study may have taken its runs further."""
    curves = results.curves
    own = curves["trial"].isin(runs_of([row], results)["trial"])
    return by_seed(curves.loc[own & (curves["env_steps"] == row.steps), "score"])


def markdown(head: list[str], lines: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(line)} |\n" for line in [head, ["---"] * len(head), *lines])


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
        setting = "".join(f"`{word}`" for word in rows[0].words)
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


def choice(_: Results) -> str:
    """Each seed's figure. One in bold is more than 0.1 below the clone or the last policy."""
    rows = pd.read_csv(CHOICES)
    short = rows[["clone", "last"]].max(axis=1) - rows["handed_back"] > 0.1
    figures = rows["handed_back"].map("{:.2f}".format)
    rows["text"] = figures.mask(short, "**" + figures + "**")
    lines = []
    for (task, evidence), own in rows.groupby(["task", "evidence"], sort=False):
        paid, free = (own[own["eval_episodes"] == count] for count in (3, 0))
        rivals = (", ".join(paid[name].map("{:.2f}".format)) for name in ("clone", "last"))
        spent = f"{paid['choice_steps'].median():,.0f}"
        lines.append(
            [
                f"`{task}`",
                evidence,
                *rivals,
                ", ".join(paid["text"]),
                spent,
                ", ".join(free["text"]),
            ]
        )
    head = [
        "Task",
        "Evidence",
        "Clone",
        "Last",
        "Handed back",
        "Steps to choose",
        "With no such step",
    ]
    return markdown(head, lines)


def arm_runs(study: str) -> pd.DataFrame:
    runs = pd.read_csv(ARMS)
    runs[["study", "task"]] = runs["task"].str.split("/", expand=True)
    return runs[runs["study"] == study]


def arms(_: Results) -> str:
    own, rival = arm_runs("tasks"), arm_runs("sam")
    columns = [(own, "clone"), (rival, "last"), (own, "last"), (own, "handed_back")]
    lines = [
        [f"`{task}`", *(by_seed(runs[name][runs["task"] == task]) for runs, name in columns)]
        for task in own["task"].unique()
    ]
    medians = [
        runs[~runs["task"].str.startswith("fetch")].groupby("task")[name].median()
        for runs, name in columns
    ]
    means = [f"{each.mean():.2f}" if len(each) == len(medians[0]) else "" for each in medians]
    head = ["Task", "BC", "`sam-bc`", "`mrfil`", "Handed back"]
    return markdown(head, [*lines, ["Meta-World's mean", *means]])


def harder(_: Results) -> str:
    policies = "clone", "last", "handed_back"
    lines = [
        [
            f"`{study}`",
            f"`{task}`",
            *(by_seed(own[name]) for name in policies),
        ]
        for study in ("unseen", "sloppy", "untold", "reframed", "rigs", "people")
        for task, own in arm_runs(study).groupby("task")
    ]
    return markdown(["Study", "Task", "BC", "`mrfil`", "Handed back"], lines)


def table(name: str, results: Results) -> str:
    own = {
        "headline": headline,
        "counts": counts,
        "ablation": ablation,
        "choice": choice,
        "arms": arms,
        "harder": harder,
    }
    return own[name](results) if name in own else whole_runs(name, results)
