"""What `demos inspect` prints."""

from typing import Any

from rich.console import Console
from rich.table import Table

MOST_COLUMNS = 60


def span(values: dict[str, float] | None) -> str:
    if values is None:
        return "not recorded"
    return "mean {mean:,.6g}, from {min:,.6g} to {max:,.6g}".format(**values)


def show(out: Console, facts: dict[str, Any], env: str | None) -> None:
    lines = {
        "Episodes": f"{facts['episodes']:,}",
        "Transitions": f"{facts['transitions']:,}" + (" (thinned)" if facts["thinned"] else ""),
        "Ended by": "termination {terminated:,}, time-out or unknown {truncated:,}".format(**facts),
        "Lengths": span(facts["lengths"]),
        "Returns": span(facts["returns"]),
    }
    if facts["success_rate"] is not None:
        lines["Succeeded"] = f"{facts['success_rate']:.0%} of those with an outcome"
    for title, keys in (("Keys", facts["observation_keys"]), ("Action keys", facts["action_keys"])):
        if keys:
            lines[title] = ", ".join(f"{key} ({size})" for key, size in keys.items())
    if facts["cameras"]:
        lines["Cameras"] = f"\n{'':<14}".join(
            "{}: {} x {} x {}, {:,} frames".format(name, *camera["shape"], camera["frames"])
            for name, camera in facts["cameras"].items()
        )
    table = Table("Column", "Name", "Min", "Max", "", box=None)
    for kind in ("observations", "actions"):
        if (ranges := facts[kind]) is None:
            lines["Actions"] = "not recorded"
            continue
        constant = (
            f", constant: {', '.join(map(str, ranges['constant']))}" if ranges["constant"] else ""
        )
        noun = "column" if ranges["size"] == 1 else "columns"
        lines[kind.capitalize()] = f"{ranges['size']} {noun}{constant}"
        names = facts[f"{kind[:-1]}_names"]
        for i in range(min(ranges["size"], MOST_COLUMNS)):
            note = "constant" if i in ranges["constant"] else ""
            low, high = (f"{ranges[end][i]:.4g}" for end in ("min", "max"))
            table.add_row(f"{kind[:-1]} {i}", names[i] if names else "", low, high, note)
        if ranges["size"] > MOST_COLUMNS:
            table.add_row("(--json has the rest)")
    for name, text in lines.items():
        out.print(f"{name:<14}{text}")
    out.print()
    if table.row_count:
        out.print(table)
    for finding in facts["findings"]:
        if finding["level"] != "error":
            out.print(f"{finding['level'].capitalize()}: {finding['text']}")
    if env and all(finding["level"] == "note" for finding in facts["findings"]):
        out.print(f"They fit {env}.")
