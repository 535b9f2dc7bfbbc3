"""The report's figures, as SVG."""

import io
import textwrap
from collections.abc import Callable, Iterator
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullFormatter

from mrfil_ray.experiments.comparison import finished, measure_of
from mrfil_ray.experiments.labels import CONDITION_FACTS, as_word, is_condition
from mrfil_ray.experiments.results import Results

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
LINE_WIDTH, LINE_HEIGHT = 52, 0.2
"""The characters that fit across a panel, and the inches that a line of them takes."""
FEWEST_SAMPLED = 4
"""With this many values, a setting is worth a panel even though others vary with it."""


def wrapped(text: str) -> str:
    return textwrap.fill(text, LINE_WIDTH, max_lines=3, placeholder="…")


def panels(titles: list[str]) -> tuple[Figure, list[Axes]]:
    columns = min(len(titles), 2)
    rows = -(-len(titles) // columns)
    figure = Figure(figsize=(5.2 * columns, 3.3 * rows), layout="constrained")
    axes = [figure.add_subplot(rows, columns, i + 1) for i in range(len(titles))]
    for ax, title in zip(axes, titles, strict=True):
        ax.set_title(wrapped(title), loc="left", fontweight="bold")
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


def best(results: pd.Series) -> pd.Index:
    """The labels of as many of the highest as a panel has room for."""
    return results.sort_values(ascending=False, kind="stable").index[:MOST_LINES]


def learning_curves(results: Results, *only: str) -> Figure | None:
    """Of the score, or of the return on a task that has none."""
    return curves(results, ("score", "return"), only)


def success_curves(results: Results, *only: str) -> Figure | None:
    return curves(results, ("success_rate",), only)


def curves(results: Results, measures: tuple[str, ...], only: tuple[str, ...]) -> Figure | None:
    """A panel per condition, or for `only` some, of the first of `measures` that it has."""
    evaluations, shown = results.curves.rename(columns={"eval_return": "return"}), {}
    labelled = results.labelled()
    conditions = labelled.groupby("condition")
    for condition in only or list(conditions.groups)[:MOST_PANELS]:
        trials = conditions.get_group(condition)
        points = evaluations.merge(trials.loc[trials["algo"] != "bc", ["trial", "method"]])
        if measure := next((name for name in measures if points[name].notna().any()), None):
            newest = points.groupby(["method", "trial"])[measure].last()
            kept = points["method"].isin(best(newest.groupby("method").mean()))
            shown[str(condition)] = trials, points[kept], measure
    if not shown:
        return None
    # While there are colours enough, a method keeps its own from one figure to the next.
    colour = colours(labelled.loc[labelled["algo"] != "bc", "method"])
    if len(colour) > MOST_LINES:
        colour = colours(method for _, points, _ in shown.values() for method in points["method"])
    figure, axes = panels(list(shown))
    for ax, panel in zip(axes, shown.values(), strict=True):
        draw_curves(ax, *panel, colour)
    add_legend(figure)
    return figure


def add_legend(figure: Figure) -> None:
    """One for all panels, below them. The figure grows, so that a long one squeezes none."""
    found = (zip(*ax.get_legend_handles_labels(), strict=True) for ax in figure.axes)
    keys = {wrapped(name): key for pairs in found for key, name in pairs}
    lines = [line for name in keys for line in name.split("\n")]
    columns = max(int(12 * figure.get_figwidth()) // (max(map(len, lines)) + 6), 1)
    figure.legend(keys.values(), keys, loc="outside lower center", ncols=columns)
    further_rows = max(-(-len(lines) // columns) - 2, 0)
    figure.set_figheight(figure.get_figheight() + LINE_HEIGHT * further_rows)


def draw_curves(
    ax: Axes, trials: pd.DataFrame, points: pd.DataFrame, measure: str, colour: dict[str, str]
) -> None:
    """The median over seeds, in a band from the worst to the best, at steps that they all have.

    A median over those that got further would jump wherever one ends, so they go on singly.
    """
    # A log axis has no zero: the start is drawn at half the first evaluation's steps.
    first = points.loc[points["env_steps"] > 0, "env_steps"].min()
    start = first / 2 if pd.notna(first) else 1
    points = points.assign(env_steps=points["env_steps"].clip(lower=start))
    for method, own in points.groupby("method"):
        shared = own.groupby("env_steps")["trial"].transform("size") == own["trial"].nunique()
        at, shade = own[shared].groupby("env_steps"), colour[str(method)]
        stats = at[measure].agg(["median", "min", "max"])
        ax.plot(stats.index, stats["median"], ".-", color=shade, label=method)
        ax.fill_between(stats.index, stats["min"], stats["max"], color=shade, alpha=0.15, lw=0)
        if measure == "success_rate":
            low, high = at["success_low"].median(), at["success_high"].median()
            ax.vlines(stats.index, low, high, shade, linewidth=1, alpha=0.6)
        parted = max(stats.index, default=0)
        for _, seed in own[own["env_steps"] >= parted].groupby("trial"):
            if seed["env_steps"].max() > parted:
                ax.plot(seed["env_steps"], seed[measure], ".-", color=shade, lw=0.6, ms=2)
        if pd.notna(chosen := trials.loc[trials["method"] == method, f"chosen_{measure}"].median()):
            ax.plot(own["env_steps"].max(), chosen, "*", color=shade, ms=11, mec="black", mew=0.5)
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


def slices(results: Results) -> Iterator[tuple[str, str, pd.DataFrame]]:
    """For each swept setting and condition, the finished trials with the setting's `value`.

    Those with the same `line` and `budget` differ in nothing else but their seeds.
    """
    labels, trials = results.labels, finished(results.labelled())
    swept = (name for pair in labels.values() for part in pair for name in part.settings)
    for name in dict.fromkeys(name for name in swept if name not in CONDITION_FACTS):
        follow = CONDITION_FACTS if is_condition(name) else ()
        rows = [(*labels[trial], results.settings[trial]) for trial in trials["trial"]]
        table = trials.assign(
            panel=[str(condition.without(name, *follow)) for condition, _, _ in rows],
            line=[str(method.without(name)) for _, method, _ in rows],
            budget=[0 if name == "steps" else own["steps"] for _, _, own in rows],
            value=pd.Series([own.get(name) for _, _, own in rows], trials.index, dtype=object),
        )
        for panel, own in table.groupby("panel"):
            words = own["value"].map(as_word)
            alone = words.groupby([own["line"], own["budget"]]).transform("nunique") > 1
            sampled = words.groupby(own["algo"]).transform("nunique") >= FEWEST_SAMPLED
            if alone.any():
                yield name, str(panel), own[alone].assign(joined=True)
            elif sampled.any():
                yield name, str(panel), own[sampled].assign(joined=False, line=own["algo"])


def sensitivity(results: Results) -> Figure | None:
    """Each finished trial's final result against each swept setting."""
    shown = [part for part in slices(results) if part[2][measure_of(part[2])].notna().any()]
    if not (shown := shown[:MOST_PANELS]):
        return None
    figure, axes = panels([title for _, title, _ in shown])
    for ax, (name, _, trials) in zip(axes, shown, strict=True):
        measure, values = measure_of(trials), trials["value"]
        numeric = all(type(value) in (int, float) for value in values)
        values = values.astype(float) if numeric else values.map(as_word)
        lines = trials.groupby(["line", "budget"])
        for i, key in enumerate(best(lines[measure].max())):
            own, colour, line = lines.get_group(key), f"C{i}", wrapped(key[0])
            if own["joined"].all():
                median = own[measure].groupby(values).median()
                ax.plot(median.index, median, "o-", color=colour, label=line)
                ax.plot(values[own.index], own[measure], ".", color=colour, alpha=0.4)
            else:
                ax.plot(values[own.index], own[measure], "o", color=colour, label=line)
        if numeric and 0 < 20 * values.min() < values.max():
            log_axis(ax)
        ax.set(xlabel=name, ylabel=measure.replace("_", " "))
        ax.legend(fontsize=8).set_in_layout(False)
    return figure


def variances(results: Results) -> Figure | None:
    """How the ensemble's variance is distributed, as the median over trials of each quantile."""
    trials = results.labelled()
    trials = trials[trials["trial"].isin(list(results.variances))]
    groups = [
        (f"{algo} on {condition}", group)
        for (condition, algo), group in trials.groupby(["condition", "algo"])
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


def svg(draw: Callable[..., Figure | None], *arguments: Any) -> str:
    """The figure as an element of a page. Empty if there is no data for it."""
    with mpl.rc_context(STYLE):
        if not (figure := draw(*arguments)):
            return ""
        metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(text := io.StringIO(), format="svg", metadata=metadata)
    return text.getvalue()[text.getvalue().index("<svg") :]
