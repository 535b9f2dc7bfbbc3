"""The report's figures, as SVG."""

import io
from collections.abc import Iterator
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullFormatter

from mrfil_ray.experiments.results import Results, variants

STYLE: Any = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "legend.frameon": False,
}
MOST_LINES, MOST_PANELS = 10, 24


def panels(titles: list[str]) -> tuple[Figure, list[Axes]]:
    columns = min(len(titles), 2)
    rows = -(-len(titles) // columns)
    figure = Figure(figsize=(5.2 * columns, 3.3 * rows), layout="constrained")
    axes = [figure.add_subplot(rows, columns, i + 1) for i in range(len(titles))]
    for ax, title in zip(axes, titles, strict=True):
        ax.set_title(title, loc="left", fontweight="bold")
    return figure, axes


def log_axis(ax: Axes, formatter: Any = "{x:g}") -> None:
    ax.set_xscale("log")
    low, high = ax.get_xlim()
    if high < 100 * low:
        ax.xaxis.set_major_locator(mpl.ticker.LogLocator(subs=(1, 2, 5)))
    ax.xaxis.set_major_formatter(formatter)
    ax.xaxis.set_minor_formatter(NullFormatter())


def colours(labels: Any) -> dict[str, str]:
    return {label: f"C{i % 10}" for i, label in enumerate(sorted(set(labels)))}


def by_task(trials: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    return [(str(task), group) for task, group in trials.groupby("task")][:MOST_PANELS]


def learning_curves(results: Results) -> Figure | None:
    """Of the score, or of the return on a task that has none."""
    return curves(results, ("score", "return"))


def success_curves(results: Results) -> Figure | None:
    return curves(results, ("success_rate",))


def curves(results: Results, measures: tuple[str, ...]) -> Figure | None:
    """A panel per task, of the first of `measures` that it has."""
    lines = variants(results)
    trials = results.trials.assign(
        line=lines if lines.nunique() <= MOST_LINES else results.trials["algo"]
    )
    evaluations = results.curves.rename(columns={"eval_return": "return"})
    tasks = {}
    for task, group in by_task(trials):
        points = evaluations.merge(group[["trial", "line", "algo"]])
        if measure := next((name for name in measures if points[name].notna().any()), None):
            tasks[task] = group, points[points["algo"] != "bc"], measure
    if not tasks:
        return None
    colour = colours(trials.loc[trials["algo"] != "bc", "line"])
    figure, axes = panels(list(tasks))
    for ax, panel in zip(axes, tasks.values(), strict=True):
        draw_curves(ax, *panel, colour)
    keys = {
        name: key for ax in axes for key, name in zip(*ax.get_legend_handles_labels(), strict=True)
    }
    if keys:
        fitting = int(12 * figure.get_figwidth()) // (max(map(len, keys)) + 6)
        figure.legend(keys.values(), keys, loc="outside lower center", ncols=max(fitting, 1))
    return figure


def draw_curves(
    ax: Axes, trials: pd.DataFrame, points: pd.DataFrame, measure: str, colour: dict[str, str]
) -> None:
    """The median over seeds, in a band from the worst seed to the best."""
    # A log axis has no zero: the start is drawn at half the first evaluation's steps.
    first = points.loc[points["env_steps"] > 0, "env_steps"].min()
    start = first / 2 if pd.notna(first) else 1
    for line, own in points.groupby("line"):
        at, shade = own.groupby(own["env_steps"].clip(lower=start)), colour[str(line)]
        stats = at[measure].agg(["median", "min", "max"])
        ax.plot(stats.index, stats["median"], ".-", color=shade, label=line)
        ax.fill_between(stats.index, stats["min"], stats["max"], color=shade, alpha=0.15, lw=0)
        if measure == "success_rate":
            low, high = at["success_low"].median(), at["success_high"].median()
            ax.vlines(stats.index, low, high, shade, linewidth=1, alpha=0.6)
        if pd.notna(chosen := trials.loc[trials["line"] == line, f"chosen_{measure}"].median()):
            ax.plot(stats.index[-1], chosen, "*", color=shade, ms=11, mec="black", mew=0.5)
    if trials.loc[trials["algo"] != "bc", f"chosen_{measure}"].notna().any():
        ax.plot([], [], "*", color="white", ms=11, mec="black", mew=0.5, label="chosen policy")
    aims = {"score": (1.0, "expert"), "return": (trials["demos_return"].median(), "demonstrations")}
    for level, label, style in (
        (*aims.get(measure, (np.nan, "")), "--"),
        (trials[f"bc_{measure}"].median(), "BC", ":"),
    ):
        if pd.notna(level):
            ax.axhline(level, color="black", linestyle=style, linewidth=1, label=label)
    log_axis(ax, EngFormatter(sep=""))
    if measure == "score":
        ax.set_ylim(bottom=min(ax.get_ylim()[0], 0))
    elif measure == "success_rate":
        ax.set_ylim(-0.04, 1.04)
    ax.set(xlabel="environment steps", ylabel=measure.replace("_", " "))


def sensitivity(results: Results) -> Figure | None:
    """Each finished trial's final result against each swept setting, and their median."""
    finished = results.trials[results.trials["status"] == "finished"]
    names = [name for name in results.swept if finished[name].notna().any()][:MOST_PANELS]
    if not names:
        return None
    known = (name for name in ("success_rate", "score") if finished[name].notna().all())
    column = next(known, "final_return")
    lines = finished["algo"] + " on " + finished["task"]
    figure, axes = panels(names)
    for ax, name in zip(axes, names, strict=True):
        values = finished[name].dropna().infer_objects()
        numeric = pd.api.types.is_numeric_dtype(values) and not pd.api.types.is_bool_dtype(values)
        values = values if numeric else values.astype(str)
        for line, own in finished.loc[values.index, column].groupby(lines):
            colour, median = colours(lines)[str(line)], own.groupby(values).median()
            ax.plot(median.index, median, "o-", color=colour, label=line)
            ax.plot(values[own.index], own, ".", color=colour, alpha=0.4)
        if numeric and 0 < 20 * float(values.min()) < float(values.max()):
            log_axis(ax)
        ax.set(xlabel=name, ylabel=column.replace("_", " "))
        ax.legend(fontsize=8)
    return figure


def variances(results: Results) -> Figure | None:
    """How the ensemble's variance is distributed, as the median over trials of each quantile."""
    trials = results.trials[results.trials["trial"].isin(list(results.variances))]
    groups = [
        (f"{algo} on {task}", group) for (task, algo), group in trials.groupby(["task", "algo"])
    ][:MOST_PANELS]
    if not groups:
        return None
    figure, axes = panels([title for title, _ in groups])
    for ax, (_, group) in zip(axes, groups, strict=True):
        own = [results.variances[name] for name in group["trial"]]
        for key, label in (
            ("expert", "held-out demonstrations"),
            ("learner", "the learner's last steps"),
        ):
            quantiles = np.median([trial[key] for trial in own], axis=0)
            ax.plot(
                quantiles, (np.arange(len(quantiles)) + 0.5) / len(quantiles), ".-", label=label
            )
        thresholds = [trial["threshold"] for trial in own]
        ax.vlines(
            thresholds,
            0,
            1,
            "black",
            "--",
            linewidth=1,
            alpha=max(1 / len(own), 0.3),
            label="threshold",
        )
        log_axis(ax)
        ax.set(xlabel="ensemble variance", ylabel="share at or below")
        ax.legend(fontsize=8)
    return figure


def drawn(results: Results) -> Iterator[tuple[str, str]]:
    """The name and SVG of each figure that there is data for."""
    with mpl.rc_context(STYLE):
        for draw in (success_curves, learning_curves, sensitivity, variances):
            if figure := draw(results):
                figure.savefig(
                    text := io.StringIO(),
                    format="svg",
                    metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")),
                )
                yield draw.__name__, text.getvalue()[text.getvalue().index("<svg") :]
