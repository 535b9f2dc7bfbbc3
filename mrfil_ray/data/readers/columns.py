"""Which of a table's columns hold what."""

import re
from collections.abc import Iterable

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
