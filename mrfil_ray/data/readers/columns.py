"""Which of a source's columns or keys hold what."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from mrfil_ray.data.log import FLAGS, Trust
from mrfil_ray.data.reading import Reading, listed
from mrfil_ray.errors import UserError

OBSERVATION = r"(obs|observations?|states?|observation_state)"
VECTORS = {
    "observations": OBSERVATION,
    "actions": r"(acts?|actions?)",
    "next_observations": rf"((next|new)_?{OBSERVATION}|{OBSERVATION}_next)",
}
NUMBERED = r"(_?(id|index|idx|no|number|num))?"
INFO = r"(infos?_|next_|episode_|task_)?(is_|was_)?"
SINGLES = {
    "rewards": r"rews?|rewards?|next_reward",
    "episode": rf"(episodes?|eps?|traj|trajectory|demo|trial){NUMBERED}",
    "done": r"(is_|next_)?dones?",
    "terminals": r"(is_)?(terminals?|terminateds?|terminations?)",
    "timeouts": r"(is_)?(time_?outs?|truncateds?|truncations?)",
    "success": rf"{INFO}(success(ful|es)?|succeeded|outcomes?)",
    "failure": rf"{INFO}fail(ed|ure)?",
    "step": rf"(time_?)?steps?{NUMBERED}|frame{NUMBERED}",
}
TAKE = rf"(take|run|rollout){NUMBERED}"
SECONDS = (
    r"([mnuµμ]?s|[mnu]?secs?|(milli|micro|nano)?seconds?|millis|micros|min|utc|iso|unix|epoch)"
)
CLOCK = (
    r"((sim|wall|ros|unix|epoch|utc|elapsed|header|log|system|host|local)_?)?"
    rf"(t|ts|times?|(time_?)?stamps?|date_?time|date|clock|elapsed|seconds|millis)(_?{SECONDS})?"
)
UNIT = r"(_(rad|deg|[cm]?m|n|nm|v|a|kg|px)(_s2?)?)?"
BRACKETED = r"\s*[(\[{](?!\s*\d+\s*[)\]}])(.*)[)\]}]\s*$"
LEROBOT = {"observation_state": "agent_pos", "observation_environment_state": "environment_state"}
"""LeRobot's two vector observations, and the keys that its environments give them."""
HOW_TO_MAP = "Name them with --columns observations=x,y --columns actions=force, and so on."
Found = dict[str, list[int]]
"""The positions of each role's columns. Under `time` are all that may be the clock."""


class UnknownColumn(UserError):
    """A name given in `columns` that the source lacks."""


class NoObservations(UserError):
    """A source in which nothing has the name and shape of an observation."""


def plain(name: object) -> str:
    """A column's name without its letter case, spacing, punctuation and unit."""
    return re.sub(r"[\W_]+", "_", re.sub(BRACKETED, "", str(name).casefold())).strip("_")


def group_of(name: str) -> str:
    """The role, if any, of the group that a nested key such as obs/arm is in."""
    top, _, key = name.partition("/")
    roles = (role for role, pattern in VECTORS.items() if key and re.fullmatch(pattern, plain(top)))
    return next(roles, "")


def key_of(name: str, tuples: bool = True) -> str:
    """A nested key's path within its group. Without `tuples`, obs/0 is only a numbered column."""
    key = name.partition("/")[2] if group_of(name) else ""
    return key if tuples or not key.isdigit() else ""


def trust(name: str) -> Trust | None:
    """How much a name says that its column is a clock. None if it says otherwise."""
    unit = re.search(BRACKETED, name.casefold())
    seconds = bool(unit and re.fullmatch(SECONDS, unit[1].strip()))
    if not re.fullmatch(CLOCK, plain(name)):
        return Trust.DOUBTFUL if seconds else None
    if plain(name) == "t" and not seconds:
        return None if unit else Trust.DOUBTFUL if "T" in name else Trust.NAMED
    return Trust.NAMED


def roles(
    names: Sequence[str],
    chosen: Mapping[Any, Sequence[str]],
    fits: Callable[[str, int], bool] = lambda role, i: True,
    dated: Callable[[int], bool] = lambda i: False,
    *,
    tuples: bool = False,
    filmed: bool = False,
) -> Found:
    """`chosen` is the `columns` option. `fits` says whether a column's shape allows a role.

    A column that is `dated` may be the clock, whatever its name. `tuples` is as in `key_of`.
    A source that is `filmed` has cameras elsewhere, and needs no observation columns.
    """
    plains = [plain(name) for name in names]
    found: Found = {
        role: [i for name in wanted if name.strip() for i in look_up(name, role, names, plains)]
        for role, wanted in chosen.items()
    }
    taken = {i for columns in found.values() for i in columns}
    free = {i: name for i, name in enumerate(plains) if i not in taken}
    if found.get("observations") and "next_observations" not in found:
        found |= following(found["observations"], names, free)
    for role in VECTORS:
        if role not in found:
            fitting = {i: name for i, name in free.items() if fits(role, i)}
            found[role] = vector(role, names, fitting, tuples)
    for role, pattern in SINGLES.items():
        if role not in found:
            found[role] = matching(role, pattern, free, fits)
    if "episode" not in chosen and not any(found[role] for role in ("episode", *FLAGS)):
        found["episode"] = matching("episode", TAKE, free, fits)
    for role in SINGLES:
        if role in ("step", "success", "failure") and role not in chosen:
            del found[role][1:]
        if len(found[role]) > 1:
            both = " and ".join(names[i] for i in found[role])
            raise UserError(f"Both {both} could be '{role}'. Choose with --columns {role}=NAME.")
    if "time" not in found:
        taken = {i for columns in found.values() for i in columns}
        clocks = (i for i in free if i not in taken and (trust(names[i]) is not None or dated(i)))
        found["time"] = [i for i in clocks if fits("time", i) and names.index(names[i]) == i]
    if not found["observations"] and not filmed:
        raise NoObservations(
            f"No observation columns (observations, or obs_0, ...) among "
            f"{listed(names) or '(none)'}. {HOW_TO_MAP}"
        )
    return {role: found[role] for role in (*VECTORS, *SINGLES, "time") if found[role]}


def matching(
    role: str, pattern: str, free: dict[int, str], fits: Callable[[str, int], bool]
) -> list[int]:
    hits = [i for i, name in free.items() if re.fullmatch(pattern, name) and fits(role, i)]
    exact = [i for i in hits if free[i] == role]
    return exact if exact and role != "episode" else hits  # Each trial may have an episode 1.


def look_up(name: str, role: str, names: Sequence[str], plains: list[str]) -> list[int]:
    """A column by its name, or a nested key by the end of its path, or a whole group."""
    name, bare = name.strip(), plain(name)
    hits = [i for i, own in enumerate(names) if own == name]
    hits = hits or [i for i, own in enumerate(plains) if own == bare]
    if not hits:
        inside = [i for i, own in enumerate(names) if f"/{name}/" in f"/{own}/"]
        own = [i for i in inside if group_of(names[i]) == role]
        hits = own or [i for i in inside if group_of(names[i]) != "next_observations"]
        if len({f"/{names[i]}/".partition(f"/{name}/")[0] for i in hits}) == 1:
            return hits
    if len(hits) != 1:
        how = "twice" if hits else "nowhere"
        raise UnknownColumn(f"The column '{name}' is {how} among {listed(names)}.")
    return hits


def following(chosen: list[int], names: Sequence[str], free: dict[int, str]) -> Found:
    """The next observations that match a choice among the usual observation columns."""
    stem = rf"{OBSERVATION}(?=_|\d|$)_?(?P<rest>.*)"
    own = [re.fullmatch(stem, plain(names[i])) for i in chosen]
    if not all(own):
        return {}
    pattern = rf"{VECTORS['next_observations']}(?=_|\d|$)_?(?P<rest>.*)"
    twins = {m["rest"]: i for i, name in free.items() if (m := re.fullmatch(pattern, name))}
    rests = [m["rest"] for m in own if m]
    if twins.keys() >= set(rests):
        return {"next_observations": [twins[rest] for rest in rests]}
    return {"next_observations": []} if group_of(names[chosen[0]]) else {}


def vector(role: str, names: Sequence[str], free: dict[int, str], tuples: bool) -> list[int]:
    """A role's columns in the order of their numbers, or a group's keys in the source's order."""
    numbered = rf"(?P<stem>{VECTORS[role]})(_?(?P<n>\d+){UNIT})?"
    families: dict[str, list[tuple[int, int]]] = {}
    for i, name in free.items():
        if group_of(names[i]) == role and key_of(names[i], tuples):
            top, part, *_ = names[i].split("/")
            families.setdefault(f"{top}/", []).append((int(part) if part.isdecimal() else 0, i))
        elif match := re.fullmatch(numbered, name):
            families.setdefault(match["stem"], []).append((int(match["n"] or 0), i))
    if role == "observations":
        lerobot = [i for key in LEROBOT for i, name in free.items() if name == key]
        if len(lerobot) == 2 or (lerobot and not families):
            return lerobot
    if not families:
        return []
    # Beside observations, `states` are a simulator's own.
    stem = min(families, key=lambda stem: (stem.rstrip("/") != role, "obs" not in stem))
    columns = sorted(families[stem])
    first = min(columns[0][0], 1)
    if stem[-1] != "/" and [n for n, _ in columns] != list(range(first, first + len(columns))):
        raise UserError(
            f"The columns of {role} skip or repeat a number: "
            f"{listed([names[i] for _, i in columns])}. {HOW_TO_MAP}"
        )
    return [i for _, i in columns]


def report(found: Found, names: Sequence[str], reading: Reading, known: Iterable[str] = ()) -> None:
    """`known` are names that the format's own reader has a use for."""
    for role, columns in found.items():
        if role not in ("step", "time", "success", "failure"):  # Their values have yet to tell.
            reading.take(role, [names[i] for i in columns])
    used = {names[i] for columns in found.values() for i in columns}.union(known)
    reading.ignore(name for name in names if name not in used)


def described(
    sources: Sequence[str], widths: Sequence[int], tuples: bool = False
) -> tuple[list[str], dict[str, int]]:
    """A name for each column of a role, and the keys and sizes if they are a dictionary's."""
    keys = [key_of(name, tuples) for name in sources]
    if [plain(name) for name in sources] == list(LEROBOT):
        keys = list(LEROBOT.values())
    layout = dict(zip(keys, widths, strict=True)) if all(keys) else {}
    if len(sources) == 1 and not layout:
        return list(sources), {}
    sized = zip(layout or sources, widths, strict=True)
    return [name + f"[{i}]" * (size > 1) for name, size in sized for i in range(size)], layout


def layouts(told: Mapping[str, tuple[list[str], dict[str, int]]]) -> dict[str, Any]:
    """Those of a `Log`, from what is `described` of each role."""
    fields = {"observations": "layout", "actions": "action_layout"}
    return {field: told[role][1] for role, field in fields.items() if role in told}
