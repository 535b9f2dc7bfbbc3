"""The report's tables as text, for the page and the terminal alike."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import pandas as pd

from mrfil_ray.experiments.comparison import MEASURES, Comparison, Entry, Estimate
from mrfil_ray.experiments.results import SUCCESS

HEADS = {"success_rate": "Success", "score": "Score", "return": "Return"}
DIGITS = {"success_rate": 2, "score": 2, "return": 1}


class Cell(NamedTuple):
    text: str = ""
    note: str = ""
    """Shown smaller, as an interval is."""
    tone: str = ""
    """`good`, `bad` or nothing."""

    def __str__(self) -> str:
        return f"{self.text} ({self.note})" if self.note else self.text


Row = dict[str, Cell]


def without_empty_columns(rows: list[Row]) -> list[Row]:
    names = dict.fromkeys(name for row in rows for name in row)
    used = [name for name in names if any(row.get(name, Cell()).text for row in rows)]
    return [{name: row.get(name, Cell()) for name in used} for row in rows]


def number(value: Any, digits: int = 0) -> str:
    return "" if pd.isna(value) else "not reached" if math.isinf(value) else f"{value:z,.{digits}f}"


def span(low: Any, high: Any, digits: int) -> str:
    return "" if pd.isna(low) else f"{number(low, digits)} to {number(high, digits)}"


def success(row: Mapping[Any, Any], policy: str = "") -> Cell:
    """One trial's success rate with its interval, or nothing where no outcome is known."""
    rate, low, high = (row.get(policy + name) for name in SUCCESS)
    return Cell(number(rate, 2), span(low, high, 2))


def result_cell(result: Estimate, measure: str) -> Cell:
    digits = DIGITS[measure]
    return Cell(number(result.mean, digits), span(result.low, result.high, digits))


def lead_cell(lead: Estimate, measure: str) -> Cell:
    """A difference is clear if its interval leaves out 0."""
    if not lead.seeds:
        return Cell()
    tone = "good" if lead.low > 0 else "bad" if lead.high < 0 else ""
    text = f"{lead.mean:+z,.{DIGITS[measure]}f}, {'clear' if tone else 'not clear'}"
    notes = result_cell(lead, measure).note, "one seed" if lead.seeds == 1 else ""
    return Cell(text, ", ".join(filter(None, notes)), tone)


def fastest_cell(fastest: list[Entry]) -> Cell:
    if not fastest:
        return Cell()
    names = ", ".join(e.method for e in fastest) if len(fastest) < 3 else f"{len(fastest)} methods"
    return Cell(names, f"{number(fastest[0].steps_to_expert)} steps")


def counts(entry: Entry) -> Row:
    done, count = entry.done, len(entry.trials)
    return {
        "Finished": Cell(f"{len(done)} of {count}", tone="bad" if len(done) < count else ""),
        "Steps": Cell(number(done["env_steps"].mean())),
    }


def verdict(comparison: Comparison) -> Row:
    measure, bc, ranked = comparison.measure, comparison.bc, comparison.ranked
    row = {"Condition": Cell(comparison.condition)}
    if not ranked:
        return row | {"Best method": Cell("no finished trial was evaluated", tone="bad")}
    best = ranked[0]
    second = next((entry for entry in ranked[1:] if entry is not bc), None)
    return row | {
        "Best method": Cell(best.method),
        **counts(best),
        "Measure": Cell(HEADS[measure].lower()),
        "Result": result_cell(best.result(measure), measure),
        "BC": result_cell(bc.result(measure) if bc else Estimate(), measure),
        "Lead over BC": lead_cell(comparison.lead(best, bc), measure),
        "Next method": Cell(second.method if second else ""),
        "Lead over it": lead_cell(comparison.lead(best, second), measure),
        "First to expert level": fastest_cell(comparison.fastest),
    }


def verdict_rows(comparisons: list[Comparison]) -> list[Row]:
    return without_empty_columns(list(map(verdict, comparisons)))


def method_rows(comparison: Comparison) -> list[Row]:
    measure, bc, rows = comparison.measure, comparison.bc, []
    for entry in comparison.entries:
        done = entry.done
        results = done[measure].dropna()
        spread = span(results.min(), results.max(), DIGITS[measure]) if len(results) > 1 else ""
        rows.append(
            {
                "Method": Cell(entry.method),
                **counts(entry),
                **{HEADS[name]: result_cell(entry.result(name), name) for name in MEASURES},
                "Worst to best": Cell(spread),
                "Lead over BC": lead_cell(comparison.lead(entry, bc), measure),
                "Chosen policy": result_cell(entry.result(measure, "chosen_"), measure),
                "Steps to expert": Cell("" if entry.is_bc else number(entry.steps_to_expert)),
                "Falls": Cell(number(done["falls"].mean())),
                "Seconds": Cell(number(done["wall_s"].mean())),
            }
        )
    return without_empty_columns(rows)


def trial_row(trial: dict[Any, Any]) -> Row:
    def figure(measure: str, policy: str = "") -> Cell:
        if measure == "success_rate":
            return success(trial, policy)
        return Cell(number(trial[policy + measure], DIGITS[measure]))

    def first_known(policy: str) -> Cell:
        return next((cell for name in MEASURES if (cell := figure(name, policy)).text), Cell())

    troubles = [trial[name] for name in ("error", "health") if pd.notna(trial[name])]
    fine, chosen = trial["status"] == "finished" and not troubles, trial["chosen"]
    return {
        "Trial": Cell(trial["trial"]),
        "Status": Cell(trial["status"], ", ".join(troubles), "" if fine else "bad"),
        "Steps": Cell(number(trial["env_steps"])),
        "Lost": Cell(number(trial["lost_steps"])),
        **{HEADS[name]: figure(name) for name in MEASURES},
        "BC": first_known("bc_"),
        "Chosen policy": first_known("chosen_"),
        "Chosen at": Cell(chosen.upper() if isinstance(chosen, str) else number(chosen)),
        "Falls": Cell(number(trial["falls"])),
        "Seconds": Cell(number(trial["wall_s"])),
    }


def trial_rows(trials: pd.DataFrame) -> list[Row]:
    return without_empty_columns(list(map(trial_row, trials.to_dict("records"))))
