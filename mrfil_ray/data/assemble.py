"""From a log's rows to whole transitions, of which none spans a gap or a reset."""

from dataclasses import replace
from typing import Any

import numpy as np

from mrfil_ray.data.boundaries import endings, followed_by_reset
from mrfil_ray.data.demonstrations import Demonstrations, NoTransitions, episode_sums
from mrfil_ray.data.log import FLAGS, VECTORS, Log
from mrfil_ray.data.outcomes import read_outcomes
from mrfil_ray.data.reading import Reading
from mrfil_ray.data.timeline import in_time_order
from mrfil_ray.data.values import rows_with_holes
from mrfil_ray.errors import UserError


def assemble(log: Log, reading: Reading) -> Demonstrations:
    """Takes the log's arrays, so that each is freed once it has been copied."""
    named = log.episode is not None
    log, steps, timed = in_time_order(with_flags(log), reading)
    data, count = log.data, len(log)
    holes = {role: rows_with_holes(data[role]) for role in VECTORS if role in data}
    actionless = holes.setdefault("actions", np.zeros(0, int))
    if "actions" in data:
        actionless = actionless[np.isnan(data["actions"][actionless]).all(1)]
    if "actions" not in data or len(actionless) == count:
        data["actions"] = np.zeros((count, 0), np.float32)
        holes["actions"] = actionless = actionless[:0]
    ends, terminated = endings(log, actionless, named, timed, reading)
    starts = np.append(0, ends[:-1] + 1)
    report_holes(log, holes, ends, reading)

    incomplete = np.append(holes["observations"], holes["actions"])
    usable, paired = np.ones(count, bool), log.paired
    usable[incomplete] = False
    if paired:
        usable[holes["next_observations"]] = False
        if not log.grouped and len(resets := followed_by_reset(log, ends)):
            text = "Left out last steps whose next observation is the next episode's first: {}"
            reading.count(text, len(resets), log.where(resets[0]))
            usable[resets] = False
    else:
        usable[ends] = usable[holes["observations"] - 1] = False
        if steps is not None:
            steps[ends[:-1]] = 1
            if len(gaps := np.flatnonzero(steps > 1)):
                text = "Found gaps in time, which no transition spans: {}"
                reading.count(text, len(gaps), log.where(gaps[0] + 1))
                usable[gaps] = False

    rewards = known_rewards(log, ends, reading)
    acted = ends - np.isin(ends, actionless)
    last_steps = acted.clip(min=starts)
    per_episode = {
        "returns": None if rewards is None else episode_sums(rewards, starts),
        "outcomes": read_outcomes(log, starts, last_steps, reading),
    }
    spans = Spans(usable)
    lengths = np.diff(spans.before(ends + 1), prepend=0)
    if not (kept := lengths > 0).any():
        raise NoTransitions("There is no whole transition: an episode needs two observations.")
    terminals, timeouts = np.zeros((2, lengths.sum()), bool)
    last = np.cumsum(lengths[kept]) - 1
    # A termination belongs to the last step, or to the one before if that is the last whole one.
    terminals[last] = (terminated & (usable[ends] | usable[np.maximum(ends - 1, starts)]))[kept]
    timeouts[last] = True

    found: dict[str, Any] = {k: v[kept] for k, v in per_episode.items() if v is not None}
    found |= last_actions(log, spans, incomplete, ends)
    found |= {f"{role[:-1]}_names": column_names(log, role) for role in VECTORS[:2]}
    found |= {"layout": log.layout, "cameras": log.cameras} | frame_numbers(log, spans, ends)
    found["action_layout"] = log.action_layout if data["actions"].shape[1] else {}
    if not paired:
        found["time"] = spans.of(step_numbers(steps, starts, count))
    actions, seen = spans.of(data.pop("actions")), data.pop("observations")
    following = spans.of(data.pop("next_observations")) if paired else spans.of(seen, 1)
    rewards = None if rewards is None else spans.of(rewards)
    return Demonstrations(
        spans.of(seen), actions, following, terminals, timeouts, rewards, **found
    ).without_spare_frames()


class Spans:
    """The runs of usable rows. Copying by runs is faster than by a mask."""

    def __init__(self, usable: np.ndarray) -> None:
        self.all = usable.all()
        unusable = np.zeros(0, int) if self.all else np.flatnonzero(~usable)
        starts, ends = np.append(0, unusable + 1), np.append(unusable, len(usable))
        self.starts, self.ends = starts[starts < ends], ends[starts < ends]

    def of(self, values: np.ndarray, later: int = 0) -> np.ndarray:
        if self.all:
            return values
        bounds = zip((self.starts + later).tolist(), (self.ends + later).tolist(), strict=True)
        return np.concatenate([values[start:end] for start, end in bounds])

    def before(self, rows: np.ndarray) -> np.ndarray:
        """How many usable rows come before each of `rows`."""
        begun = np.searchsorted(self.starts, rows)
        totals = np.append(0, np.cumsum(self.ends - self.starts))
        ahead = np.append(0, self.ends)[begun] - rows
        return totals[begun] - ahead.clip(min=0)


def step_numbers(steps: np.ndarray | None, starts: np.ndarray, count: int) -> np.ndarray:
    moves = np.ones(count, np.int32)
    moves[1:] = 1 if steps is None else steps
    moves[starts] = 0
    moves[starts[1:]] = -np.add.reduceat(moves, starts, dtype=np.int32)[:-1]
    return np.cumsum(moves, out=moves)


def frame_numbers(log: Log, spans: Spans, ends: np.ndarray) -> dict[str, np.ndarray]:
    """A paired log holds most frames twice, and only the later row's copy is used."""
    if not log.cameras:
        return {}
    frames = log.data["frames"]
    if not log.paired:
        return {"frames": spans.of(frames), "next_frames": spans.of(frames, 1)}
    following, continued = log.data["next_frames"], log.continued()
    continued[ends[:-1]] = False
    following[:-1][continued] = frames[1:][continued]
    return {"frames": spans.of(frames), "next_frames": spans.of(following)}


def column_names(log: Log, role: str) -> tuple[str, ...]:
    names = log.names.get(role, [])
    return tuple(names) if len(names) == log.data[role].shape[1] else ()


def with_flags(log: Log) -> Log:
    """An empty flag is not set, unless it is a hole in a column that alone marks the ends."""
    lost = log.lost
    for role in FLAGS:
        if (values := log.data.get(role)) is None or values.dtype == bool:
            continue
        raised = values == 1
        if len(odd := np.flatnonzero(~raised & (values != 0))):
            if len(wrong := odd[~np.isnan(values[odd])]):
                raise UserError(
                    f"{log.where(wrong[0])}: '{log.names[role][0]}' is {values[wrong[0]]:g}, "
                    "but must be 0 or 1."
                )
            if log.episode is None and len(odd) < len(log) / 10 and "actions" in log.data:
                lost = np.zeros(len(log), bool) if lost is None else lost
                lost[odd[~np.isnan(log.data["actions"][odd]).all(1)]] = True
        log.data[role] = raised
    return replace(log, lost=lost)


def report_holes(
    log: Log, holes: dict[str, np.ndarray], ends: np.ndarray, reading: Reading
) -> None:
    """An episode's last row needs only its observation."""
    for role, rows in holes.items():
        if role != "observations":
            rows = rows[~(np.isin(rows, ends) & np.isnan(log.data[role][rows]).all(1))]
        if not len(rows):
            continue
        finite = np.isfinite(log.data[role][int(rows[0])])
        column = int(finite.argmin())
        names = column_names(log, role)
        name = f"'{names[column]}'" if names else f"column {column} of {log.names[role][0]}"
        if 2 * len(rows) > len(log):
            raise UserError(
                f"{log.where(rows[0])}: {name} is empty, NaN or infinite, and {len(rows):,} of "
                f"{len(log):,} rows have such a cell. Fill them in, or pick other --columns."
            )
        text = (
            f"Left out rows of {role.replace('_', ' ')} with an empty, NaN or infinite cell: {{}}"
        )
        reading.count(text, len(rows), f"{log.where(rows[0])}, {name}")


def known_rewards(log: Log, ends: np.ndarray, reading: Reading) -> np.ndarray | None:
    """Nothing is learned from them, so an empty one costs no transition."""
    if (rewards := log.data.get("rewards")) is None or not len(empty := rows_with_holes(rewards)):
        return rewards
    if len(empty) == len(rewards):
        return None
    if len(inner := np.setdiff1d(empty, ends)):
        reading.count("Counted empty rewards as 0: {}", len(inner), log.where(inner[0]))
    return np.asarray(np.nan_to_num(rewards, posinf=0, neginf=0))


def last_actions(
    log: Log, spans: Spans, incomplete: np.ndarray, ends: np.ndarray
) -> dict[str, np.ndarray]:
    """The actions just after each run of transitions, which no observation follows."""
    rows, actions = spans.ends[spans.ends < len(log)], log.data["actions"]
    rows = rows[~np.isin(rows, incomplete) & ~np.isin(rows - 1, ends)]
    final = np.isin(rows, ends)
    if actions.shape[1] and final.any() and not actions[rows[final]].any():
        rows = rows[~final]  # Zeros beside every last observation are padding.
    if not len(rows) or not actions.shape[1]:
        return {}
    return {
        "last_observations": log.data["observations"][rows],
        "last_actions": actions[rows],
        "last_rows": spans.before(rows) - 1,
        **({"last_frames": log.data["frames"][rows]} if log.cameras else {}),
    }
