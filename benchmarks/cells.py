"""Figures and tables in Markdown."""

import pandas as pd


def by_seed(scores: pd.Series, form: str = ".2f") -> str:
    """The median, and each seed's figure. Steps that never sufficed are stored as infinite."""
    seeds = ", ".join(f"{score:{form}}" for score in scores)
    text = f"**{scores.median():{form}}** ({seeds})" if len(scores) > 1 else seeds or "not run"
    return text.replace("inf", "not reached")


def markdown(head: list[str], lines: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(line)} |\n" for line in [head, ["---"] * len(head), *lines])
