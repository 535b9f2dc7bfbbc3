"""The tables of the benchmarks that each keep a CSV file of their own."""

import pandas as pd
from cells import by_seed, markdown
from studies import ARM_ABLATIONS, ARMS, CHOICES, HARD_ARMS, RESULTS

POLICIES = {"BC": "clone", "`mrfil`": "last", "Handed back": "handed_back"}
STEPS = ",.0f"


def grouped(runs: pd.DataFrame, keys: list[str], columns: dict[str, str]) -> str:
    """A line for each value of the keys. A column's name may be followed by a format."""
    cells = [column.split() for column in columns.values()]
    lines = [
        [
            *(f"`{value}`" for value in values),
            *(by_seed(own[name].dropna(), *form) for name, *form in cells),
        ]
        for values, own in runs.groupby(keys, sort=False)
    ]
    return markdown([*map(str.title, keys), *columns], lines)


def stored(name: str) -> pd.DataFrame:
    return pd.read_csv(RESULTS / f"{name}.csv")


def choice() -> str:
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


def arms() -> str:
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


def arms_headline() -> str:
    lines = []
    for study, words in {
        "tasks": "[From states](docs/results.md#arms), and five scripted demonstrations",
        "cameras": "[From one camera](docs/results.md#cameras), and ten",
    }.items():
        runs = arm_runs(study).query("not task.str.startswith('fetch')")
        medians = runs.groupby("task")[["clone", "last"]].median()
        figures = (f"{figure:.2f}" for figure in (*medians.mean(), medians["last"].min()))
        lines.append([words, str(len(medians)), *figures])
    return markdown(["", "Tasks", "Behaviour cloning", "MRFIL", "Its worst task"], lines)


def arms_ablation() -> str:
    runs = pd.concat([arm_runs("tasks"), arm_runs("ablation")])

    def cells(suffix: str, column: str = "last") -> list[str]:
        return [by_seed(runs[column][runs["task"] == task + suffix]) for task in HARD_ARMS]

    lines = [["The defaults", *cells("")], ["BC", *cells("", "clone")]]
    lines += [[f"No {part}", *cells(f"+{part}")] for part in ARM_ABLATIONS]
    return markdown(["", *(f"`{task}`" for task in HARD_ARMS)], lines)


def rival() -> str:
    columns = {"Its BC": "bc", "Its GAIL": "gail", "GAIL's steps": f"steps {STEPS}"}
    return grouped(stored("rival"), ["task"], columns | {"Seconds": f"seconds {STEPS}"})


def harder() -> str:
    studies = "unseen", "sloppy", "untold", "reframed", "rigs", "people"
    return grouped(pd.concat(map(arm_runs, studies)), ["study", "task"], POLICIES)


def cameras() -> str:
    return grouped(arm_runs("cameras"), ["task"], POLICIES | {"Seconds": f"seconds {STEPS}"})


def encoders() -> str:
    runs = arm_runs("encoders")
    runs[["task", "encoder"]] = runs["task"].str.split("+", expand=True)
    own = arm_runs("cameras").merge(runs[["task", "seed"]].drop_duplicates())
    runs = pd.concat([own.assign(encoder="keypoints"), runs]).sort_values("task", kind="stable")
    return grouped(runs, ["task", "encoder"], {"BC": "clone"})


def discrete() -> str:
    return grouped(stored("discrete"), ["task"], {"BC": "clone", "`mrfil`": "last"})


def clock() -> str:
    columns = {"Success": "last", "On time": "on_time .2%", "Idle": "idle .1%"}
    table = grouped(stored("clock"), ["schedule"], columns | {"First step, s": "first_step_s .1f"})
    return table.replace("not run", "")


def corrections() -> str:
    columns = {
        "Steps to 0.9 alone": f"alone {STEPS}",
        "With the operator": f"helped {STEPS}",
        "Share of the operator's steps": "share",
    }
    return grouped(stored("corrections"), ["task"], columns)


def reuse() -> str:
    return grouped(stored("reuse"), ["run"], POLICIES)


def past() -> str:
    runs = stored("past")
    runs[["task", "method"]] = runs["task"].str.split("/", expand=True)
    columns = {
        "Demonstrator": "demonstrator ,.1f",
        "Steps": f"steps {STEPS}",
        "Last policy": "last ,.1f",
        "Steps to a fifth above": f"steps_to_pass {STEPS}",
    }
    return grouped(runs, ["task", "method"], columns)


OWN_TABLES = {
    each.__name__: each
    for each in (
        *(arms_headline, arms, arms_ablation, harder, cameras, encoders),
        *(rival, choice, discrete, clock, corrections, reuse, past),
    )
}
