"""Tables with a row per step, from CSV, Parquet or a DataFrame: which column is what."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from mrfil_ray.demos.assemble import numbers
from mrfil_ray.demos.data import Demonstrations
from mrfil_ray.demos.readers import PICKLE
from mrfil_ray.demos.readers.rows import FLAGS, Place, Rows
from mrfil_ray.errors import UserError
from mrfil_ray.settings import DemoOptions

OBSERVATION = r"(obs|observations?|states?|observation_state)"
VECTORS = {
    "observations": OBSERVATION,
    "next_observations": rf"((next|new)_?{OBSERVATION}|{OBSERVATION}_next)",
    "actions": r"(acts?|actions?)",
}
SINGLES = {
    "rewards": r"rew|rewards?|next_reward",
    "episode": r"(episodes?|eps?|traj|trajectory|demo|trial)(_?(id|index|idx|no|number|num))?",
    "step": r"(time_?)?step(_?(id|index))?|frame(_index)?|t|time",
    "done": r"(is_|next_)?dones?",
    "terminals": r"(is_)?(terminals?|terminateds?|terminations?)",
    "timeouts": r"(is_)?(time_?outs?|truncateds?|truncations?)",
}
CLOCKS = ("t", "time")
TRUTHS = {"true": 1, "false": 0, "yes": 1, "no": 0, "wahr": 1, "falsch": 0, "vrai": 1, "faux": 0}
HOW_TO_MAP = "Name them with --columns observations=x,y --columns actions=force, and so on."


def plain(name: object) -> str:
    """A column's name without its letter case, spacing, punctuation and unit."""
    return re.sub(r"[\W_]+", "_", re.sub(r"\s+\(.*\)\s*$", "", str(name).casefold())).strip("_")


def roles(names: Iterable[object], options: DemoOptions) -> dict[str, list[int]]:
    """The positions of each role's columns, in the order of their numbers."""
    names = [plain(name) for name in names]
    found: dict[str, list[int]] = {}
    role: str
    for role, wanted in options.columns.items():
        for name in wanted:
            if names.count(plain(name)) != 1:
                how = "twice" if plain(name) in names else "nowhere"
                raise UserError(f"The column '{name}' is {how} among {', '.join(names)}.")
        found[role] = [names.index(plain(name)) for name in wanted]
    taken = {i for columns in found.values() for i in columns}
    free = [(i, name) for i, name in enumerate(names) if i not in taken]
    for role, pattern in VECTORS.items():
        hits = [(m["n"], i) for i, n in free if (m := re.fullmatch(rf"{pattern}_?(?P<n>\d*)", n))]
        if hits and role not in found:
            numbered = sorted((int(number or 0), i) for number, i in hits)
            first = min(numbered[0][0], 1)
            if [number for number, _ in numbered] != list(range(first, first + len(hits))):
                raise UserError(
                    f"The columns of {role} skip or repeat a number: "
                    f"{', '.join(names[i] for _, i in numbered)}. {HOW_TO_MAP}"
                )
            found[role] = [i for _, i in numbered]
    for role, pattern in SINGLES.items():
        matching = [i for i, name in free if re.fullmatch(pattern, name)]
        if role == "step":  # A count is better than a clock.
            matching = sorted(matching, key=lambda i: names[i] in CLOCKS)[:1]
        if matching:
            found.setdefault(role, matching)
        if len(found.get(role, ())) > 1:
            both = " and ".join(names[i] for i in found[role])
            raise UserError(f"Both {both} could be '{role}'. Choose with --columns {role}=NAME.")
    if "observations" not in found:
        raise UserError(
            f"No observation columns (obs_0, ...) among {', '.join(names[:30])}. {HOW_TO_MAP}"
        )
    return found


def parse(name: str, column: np.ndarray, place: Place, decimal: str) -> np.ndarray:
    """A column as numbers, with NaN for empty cells. A cell may hold a whole vector."""
    if column.dtype.kind in "biuf":
        return column.reshape(len(column), -1)
    if isinstance(column[0], list | tuple | np.ndarray):
        sizes = np.array([np.size(cell) for cell in column])
        if (odd := sizes != sizes[0]).any():
            raise UserError(f"{place(int(odd.argmax()))}: '{name}' is ragged there.")
        return numbers(name, column.tolist())
    text = pd.Series(column, dtype="string").str.strip().fillna("")
    if text[0].startswith("BCJNG"):  # An LZ4 frame in base 64.
        raise UserError(f"RLlib compressed '{name}': set output_compress_columns=[]. {PICKLE}")
    written = text.str.replace("\N{MINUS SIGN}", "-")
    if decimal == ",":
        written = written.mask(text.str.contains(".", regex=False), "?").str.replace(",", ".")
    values = pd.to_numeric(written, errors="coerce").astype(float)
    values = values.fillna(text.str.casefold().map(TRUTHS).astype(float))
    if (bad := (values.isna() & (text != "")).to_numpy(bool)).any():
        raise UserError(
            f"{place(int(bad.argmax()))}: '{name}' is '{text[bad].iloc[0][:40]}', "
            f"which is not a number with '{decimal}' as its decimal mark."
        )
    return values.to_numpy()[:, None]


def from_frame(
    frame: pd.DataFrame, options: DemoOptions, first_line: int | None = None, decimal: str = "."
) -> Demonstrations:
    named = [name for name in frame.index.names if name and name not in frame.columns]
    frame = frame.reset_index(named) if named else frame
    used = sorted({i for columns in roles(frame.columns, options).values() for i in columns})
    filled = np.flatnonzero(frame.iloc[:, used].notna().any(axis=1))

    def place(row: int) -> str:
        return f"line {filled[row] + first_line}" if first_line else f"row {filled[row]} (from 0)"

    columns = {str(name): column.to_numpy() for name, column in frame.iloc[filled, used].items()}
    return from_columns(columns, options, place, decimal)


def from_columns(
    columns: dict[str, np.ndarray],
    options: DemoOptions,
    place: Place = "row {} (from 0)".format,
    decimal: str = ".",
) -> Demonstrations:
    names = list(columns)
    found = {role: [names[i] for i in places] for role, places in roles(names, options).items()}
    if not (count := len(columns[names[0]])):
        raise UserError("It is empty: there is a header, but no rows.")
    clock = "step" in found and plain(found["step"][0]) in CLOCKS
    if clock and columns[found["step"][0]].dtype.kind not in "iuf":
        del found["step"]
    episode = None
    if "episode" in found:
        episode = pd.factorize(pd.Series(columns[found.pop("episode")[0]].ravel()).ffill())[0]
    data = {}
    for role, group in found.items():
        parts = [parse(name, columns[name], place, decimal) for name in group]
        kind = np.float64 if role == "step" else np.float32
        with np.errstate(over="ignore"):
            # Joined as rows and transposed once: far faster than writing column by column.
            joined = parts[0] if len(parts) == 1 else np.vstack([p.T for p in parts], dtype=kind).T
            data[role] = np.ascontiguousarray(joined, kind)
    # A row without actions holds an episode's last observation.
    closing = np.zeros(count, bool)
    if "actions" in data and np.isnan(data["actions"].min()):
        closing = np.isnan(data["actions"]).all(1)
        if closing.all():
            del data["actions"]
            closing[:] = False
    for role, values in data.items():
        if role in FLAGS:
            data[role] = values = np.where(np.isnan(values), 0, values)
        elif role in ("actions", "rewards") and closing.any():
            data[role] = values = np.where(closing[:, None] & np.isnan(values), 0, values)
        if role not in FLAGS and np.isfinite([values.min(), values.max()]).all():
            continue
        if (bad := (values != 0) & (values != 1) if role in FLAGS else ~np.isfinite(values)).any():
            row, column = np.argwhere(bad)[0]
            name = found[role][min(column, len(found[role]) - 1)]
            value = "empty or NaN" if np.isnan(values[row, column]) else values[row, column]
            raise UserError(f"{place(row)}: '{name}' is {value}. Mend it, or remove the episode.")
    rows = Rows(data, episode, closing, place).in_order()
    return rows.transitions(options, counted="step" in data and not clock)
