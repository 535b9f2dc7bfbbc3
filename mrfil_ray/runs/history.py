"""A run's training episodes: the evidence that is already paid for."""

import math
from bisect import bisect_right
from functools import cached_property
from itertools import pairwise

import numpy as np

from mrfil_ray.agents.mrfil.settings import GIVE_UP_STEPS
from mrfil_ray.data.episodes import Episodes, Outcome, Source
from mrfil_ray.runs.distance import Distance
from mrfil_ray.runs.evidence import Measure
from mrfil_ray.runs.journal import NOT_KEPT, End
from mrfil_ray.runs.outcomes import EpisodeResult
from mrfil_ray.runs.plan import Plan

WINDOW = 20
"""The most training episodes that speak for one policy."""
CLONE_STEPS = 500
"""Episodes that begin within this many steps still show the clone."""


class History:
    def __init__(self, plan: Plan, demos: Episodes) -> None:
        self.plan, self.demos = plan, demos
        self.steps = self.begun = self.ended = self.noticed = self.interventions = 0
        self.sure_falls = self.silent_terminations = 0
        """The second are falls if the environment turns out to tell outcomes."""
        self.open: dict[int, tuple[int, list[np.ndarray]]] = {}
        """By env runner: the number of its episode under way, and the rows so far."""
        self.results: list[EpisodeResult] = []
        """Of episodes that no expert drove, whole or given up. An intervention is a failure."""
        self.ends: list[int] = []
        """The run's step count at the end of each of them."""
        self.tells_outcomes = self.has_succeeded = False
        self.returns: set[float] = set()
        """Two at most: enough to know that they vary."""
        self.reused_steps = self.inherited_steps = 0
        self.inherited: list[EpisodeResult] = []
        """The last episodes of the run that this one goes on from, which took `inherited_steps`."""

    def reuse(self, parts: list[np.ndarray]) -> Episodes:
        """Earlier runs' rows, oldest first. The run's own episodes are numbered after theirs."""
        earlier = History(self.plan, self.demos)
        steps = earlier.add(np.concatenate(parts))
        self.reused_steps, self.begun = len(steps), earlier.begun
        for result in earlier.results:
            self.notice(result)
        self.noticed = 0  # The environment may tell outcomes that it then did not.
        self.inherited_steps = len(parts[-1])
        self.inherited = earlier.recent(since=len(steps) - self.inherited_steps)
        return steps

    def add(self, rows: np.ndarray) -> Episodes:
        """The journal's next rows, which come back as episodes."""
        self.interventions += int((rows["source"] == Source.INTERVENTION).sum())
        numbers, outcomes = np.empty(len(rows), int), dict[int, int]()
        firsts = (rows["step"] == 0) | (np.diff(rows["runner"], prepend=-1) != 0)
        for start, end in pairwise([*np.flatnonzero(firsts), len(rows)]):
            part, runner = rows[start:end], int(rows["runner"][start])
            if part["step"][0] == 0 or runner not in self.open:
                self.open[runner], self.begun = (self.begun, []), self.begun + 1
            numbers[start:end], parts = self.open[runner]
            parts.append(part)
            self.steps += len(part)
            if part["terminal"][-1] or part["timeout"][-1]:
                outcomes[self.open.pop(runner)[0]] = max(part["outcome"][-1], Outcome.UNKNOWN)
                self.close(np.concatenate(parts))
        return Episodes(
            rows["observation"],
            rows["action"],
            rows["next_observation"],
            rows["terminal"],
            rows["timeout"],
            episode=numbers,
            time=rows["step"],
            source=rows["source"],
            outcome=np.array([outcomes.get(n, Outcome.UNKNOWN) for n in numbers.tolist()], np.int8),
            rewards=rows["reward"],
            labels=rows["label"] if self.plan.label_size else None,
        )

    def close(self, rows: np.ndarray) -> None:
        last = rows[-1]
        success = None if last["outcome"] < 0 else bool(last["outcome"])
        total, kept = float(rows["reward"].sum(dtype=float)), bool(last["outcome"] != NOT_KEPT)
        result = EpisodeResult(len(rows), total, bool(last["terminal"]), success, outcome_kept=kept)
        self.ended += 1
        if result.terminated and success is None and kept:
            self.silent_terminations += 1
        else:
            self.sure_falls += self.fell(result, tells_outcomes=False)
        if last["end"] == End.NONE:
            return
        if last["end"] == End.GIVEN_UP:
            # Left out, it would flatter the policy. It is taken to go on as while it was lost.
            lost = getattr(self.plan.settings, "give_up_steps", 0) or GIVE_UP_STEPS  # If reused.
            rest = np.resize(rows[-lost:], max(self.plan.time_limit - len(rows), 0))
            rows = np.concatenate([rows, rest])
            result = result._replace(total_reward=float(rows["reward"].sum(dtype=float)))
        first = min(np.flatnonzero(rows["source"] == Source.INTERVENTION).tolist(), default=None)
        result = result.unaided(rows["reward"].tolist(), first)
        result = self.judged(result, rows["next_observation"], first)
        if (rows["source"] != Source.DEMONSTRATOR).all():
            self.results.append(result)
            self.ends.append(self.steps)

    def notice(self, result: EpisodeResult) -> None:
        """What any episode shows of the environment, whichever policy played it."""
        self.noticed += result.outcome_kept
        self.tells_outcomes |= result.success is not None
        self.has_succeeded |= bool(result.success)
        if len(self.returns) < 2 and math.isfinite(result.total_reward):
            self.returns.add(float(f"{result.total_reward:.5g}"))  # The journal rounds rewards.

    def judged(
        self, result: EpisodeResult, states: np.ndarray, first_intervention: int | None
    ) -> EpisodeResult:
        """With its distance from the demonstrations, if that is what episodes are judged by."""
        self.notice(result)
        if self.measure.name != "distance":
            return result
        own = states if first_intervention is None else states[: max(first_intervention, 1)]
        return result._replace(distance=self.distance(own, result.terminated))

    @cached_property
    def distance(self) -> Distance:
        finishes = self.plan.settings.termination == "success"
        return Distance(self.demos, self.plan.time_limit, finishes)

    @property
    def measure(self) -> Measure:
        """Outcomes once any is a success, else a return that varies, else the distance."""
        if self.has_succeeded:
            return Measure("outcomes", 1.0)
        if len(self.returns) > 1 or not len(self.demos):
            expert = self.plan.settings.expert_return
            return Measure("return", self.plan.demos_return if expert is None else expert)
        return Measure("distance", -self.distance.of_demos)

    def fell(self, result: EpisodeResult, tells_outcomes: bool) -> bool:
        """A termination without success. Only with no outcomes does the setting decide."""
        if result.success is None and not tells_outcomes:
            return result.terminated and self.plan.settings.termination == "failure"
        return result.terminated and not result.success

    @property
    def falls(self) -> int:
        silent_is_fall = self.tells_outcomes or self.plan.settings.termination == "failure"
        return self.sure_falls + silent_is_fall * self.silent_terminations

    def recent(self, step: int | None = None, since: int = 0) -> list[EpisodeResult]:
        """The newest episodes as of `step`: those of the last third `since`, or else just one."""
        step = self.steps if step is None else step
        end = bisect_right(self.ends, step)
        start = min(bisect_right(self.ends, (since + 2 * step) / 3), end - 1)
        return self.usable(self.results[max(start, end - WINDOW, 0) : end])

    def evidence(self, step: int) -> list[EpisodeResult]:
        """The same for the policy of `step`, whose last third may reach into an earlier run."""
        earlier = self.inherited if 2 * step < self.inherited_steps else []
        return [*earlier, *self.recent(step, since=-self.inherited_steps)][-WINDOW:]

    def opening(self) -> list[EpisodeResult]:
        first = zip(self.results[:WINDOW], self.ends, strict=False)
        return self.usable([result for result, end in first if end - result.steps < CLONE_STEPS])

    def usable(self, results: list[EpisodeResult]) -> list[EpisodeResult]:
        return [result for result in results if result.outcome_kept or not self.tells_outcomes]
