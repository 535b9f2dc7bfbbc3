"""A run under way: its counters, its evidence and its files. It knows neither Ray nor a learner."""

import logging
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import numpy as np

from mrfil_ray import files
from mrfil_ray.data.agreement import CHECK_STEPS, disagreement
from mrfil_ray.data.episodes import Episodes
from mrfil_ray.envs import FlatEnv
from mrfil_ray.errors import UserError
from mrfil_ray.policies.load import POLICY_FILE, SAMPLER_FILE
from mrfil_ray.policies.rollout import evaluation_seeds
from mrfil_ray.runs import evaluation, goal, journal
from mrfil_ray.runs.choice import CLONE
from mrfil_ray.runs.evaluation import Play
from mrfil_ray.runs.folder import RunFolder
from mrfil_ray.runs.health import Health, health
from mrfil_ray.runs.history import History
from mrfil_ray.runs.log import ProgressLog
from mrfil_ray.runs.outcomes import EpisodeResult, Figures
from mrfil_ray.runs.plan import Plan
from mrfil_ray.runs.reuse import reused_parts
from mrfil_ray.runs.selection import Selection
from mrfil_ray.runs.sources import LAST_FILE
from mrfil_ray.runs.state import RunState
from mrfil_ray.runs.summary import write_summary

SNAPSHOTS_PER_RUN = 10
Playing = Callable[[], AbstractContextManager[Play]]


class Run:
    def __init__(
        self, folder: RunFolder, plan: Plan, state: RunState, after_step: Callable[[], None]
    ) -> None:
        """`after_step` is called after each evaluation step, and may raise to stop."""
        self.folder, self.plan, self.state, self.after_step = folder, plan, state, after_step
        self.settings, self.marks = plan.settings, plan.evaluations()
        self.history = History(plan, folder.demos())
        self.reused = self.read_reused() if plan.settings.from_runs else None
        """The steps of earlier runs."""
        self.clock = self.saved_at = time.monotonic()
        self.saved = self.place()
        self.summary: dict[str, Any] = {}
        self.health: Health | None = None
        """As of the last iteration."""
        self.first_steps: list[Episodes] = []
        self.backlog = np.empty(0)
        """Steps that were taken after the checkpoint, and wait to be learned from."""

    def read_reused(self) -> Episodes:
        if not (parts := reused_parts(self.folder.path, self.plan)):
            raise UserError(f"{self.folder.path} has lost its copy of the steps that it reuses.")
        return self.history.reuse(parts)

    def recall(self) -> Episodes | None:
        """The steps that the checkpoint has learned from, if any."""
        state, rows = self.state, journal.read_rows(self.folder.transitions, self.plan)
        if len(rows) < state.env_steps:
            self.write_off(state.env_steps - len(rows))
        learned, self.backlog = rows[: state.env_steps], rows[state.env_steps :].copy()
        self.log = ProgressLog(self.folder.path, self.settings, state.iteration, state.env_steps)
        steps = self.add(learned) if len(learned) else None
        for results in state.trials.values():
            for result in results:
                self.history.notice(result)
        self.health = health(self.history)
        return steps

    def write_off(self, missing: int) -> None:
        """Steps that a file has lost count as lost, and are taken again."""
        transitions = self.folder.transitions
        if journal.lacks_segments(transitions):
            raise UserError(
                f"{transitions} lacks {missing:,} of the {self.state.env_steps:,} steps that the "
                "checkpoint has learned from. Put the missing files back."
            )
        logging.getLogger(__name__).warning(
            f"A file in {transitions} was cut short. Steps lost with it: {missing:,}."
        )
        journal.add_to_tally(
            transitions, journal.LOST_TALLY, missing - journal.ends_torn(transitions, self.plan)
        )
        self.state.go_back_to(self.state.env_steps - missing)

    # Where it stands.

    @property
    def goal_reached(self) -> bool:
        rate, proof = self.settings.until_success, self.state.goal
        return bool(rate and proof and proof["rate"] >= rate)

    @property
    def at_end(self) -> bool:
        return self.state.env_steps >= self.settings.steps or self.goal_reached

    @property
    def due(self) -> bool:
        """Whether an evaluation is."""
        state = self.state
        marks = [state.env_steps] if self.marks and self.goal_reached else self.marks
        return any(state.evaluated_at < mark <= state.env_steps for mark in marks)

    def iteration_end(self) -> int:
        steps, every = self.state.env_steps, self.settings.report_every
        marks = [mark for mark in self.marks if mark > steps]
        return min(steps // every * every + every, self.settings.steps, *marks[:1])

    def place(self) -> tuple[object, ...]:
        state = self.state
        return len(state.phases), state.env_steps, len(state.curve), state.choice_steps, state.goal

    def newest_figures(self) -> dict[str, float | None]:
        """Of the newest evaluation, as metrics."""
        figures = self.state.curve.get(self.state.evaluated_at, Figures())
        low, high = figures.success_interval or (None, None)
        return {
            "eval_return": figures.mean_return,
            "score": self.plan.reference.score(figures.mean_return),
            "success_rate": figures.success_rate,
            "success_low": low,
            "success_high": high,
        }

    # Steps.

    def add(self, rows: np.ndarray) -> Episodes:
        """The journal's next rows. The first ones are held against the demonstrations."""
        before, demos = self.history.steps, self.history.demos
        steps = self.history.add(rows)
        if before < max(CHECK_STEPS) and len(demos) and not self.settings.trust_demos:
            self.first_steps.append(steps)
            if any(self.state.env_steps < count <= self.history.steps for count in CHECK_STEPS):
                real = Episodes.concatenate(self.first_steps)
                if text := disagreement(demos, real, self.plan.env_spec, *self.plan.demos_names):
                    raise UserError(text)
        return steps

    def count(self, steps: int) -> None:
        """That many more have been learned from."""
        self.state.env_steps, self.state.goal = self.state.env_steps + steps, None

    # Policies.

    def selection(self, policy: bytes, play: Play | None = None, tests: bool = False) -> Selection:
        """What is set aside for `tests` of a success rate is not spent on choosing."""
        plan, state = self.plan, self.state
        left = plan.most_choice_steps() - state.choice_steps + state.earlier_choice_steps
        budget = min(left, plan.most_choice_steps(with_tests=tests))
        return Selection(self.folder, state, self.history, policy, play, budget)

    def keep_snapshot(self, policy: Callable[[], bytes]) -> None:
        steps = self.state.env_steps
        since = steps - max(self.state.snapshots, default=0)
        if since and (since >= self.settings.steps / SNAPSHOTS_PER_RUN or self.at_end):
            self.selection(policy()).keep(steps)

    def playing(self, lend: Callable[[], FlatEnv] | None = None) -> AbstractContextManager[Play]:
        """On the environment that `lend` gives, or else on one that is opened meanwhile."""
        return evaluation.playing(
            lambda exits: lend() if lend else exits.enter_context(self.plan.recipe.make()),
            self.folder.transitions / journal.EVALUATION_TALLY,
            self.after_step,
        )

    def look_for_goal(self, policy: Callable[[], bytes], playing: Playing) -> None:
        rate = self.settings.until_success
        # Steps that wait to be learned from come first. On the clock some always may.
        if not rate or self.at_end or (len(self.backlog) and not self.settings.control_hz):
            return
        if goal.worth_a_look(self.history, self.state, rate):
            with playing() as play:
                self.state.goal = goal.look(self.selection(policy(), play, tests=True), rate)
        if self.goal_reached:
            self.choose(self.selection(policy()))

    def choose(self, selection: Selection) -> None:
        proof = self.state.goal if self.goal_reached else None
        self.state.choice = choice = selection.decide(proof["policy"] if proof else None)
        choice["evidence"][:0] = [proof["evidence"]] if proof else []

    def evaluate(self, policy: bytes, counts: bool, playing: Playing) -> list[EpisodeResult]:
        """Measure the newest policy and, where they lack figures, the clone and the chosen one."""
        state, seeds = self.state, evaluation_seeds(self.settings.eval_episodes or 1)
        with playing() as play:

            @cache
            def measured(model: bytes) -> list[EpisodeResult]:
                def results() -> list[EpisodeResult]:
                    return [EpisodeResult.of(play(model, seed)) for seed in seeds]

                if selection.rivals()[0].name == CLONE and model == selection.model(CLONE):
                    return evaluation.once_per_sweep(self.folder, self.plan, model, results)
                return results()

            def figures(name: int | str) -> Figures:
                return Figures.of(measured(selection.model(name)), self.history.tells_outcomes)

            selection = self.selection(policy, None if self.goal_reached else play)
            if counts and self.at_end and self.due:
                self.choose(selection)
                chosen = state.choice["chosen"]
                if chosen not in (CLONE, state.env_steps, *state.curve):
                    state.earlier = {str(chosen): figures(chosen)}
            if state.clone == Figures() and selection.rivals()[0].name == CLONE:
                state.clone = figures(CLONE)
            if counts and state.evaluated_at < state.env_steps:
                state.curve[state.env_steps] = figures(state.env_steps)
            if counts and self.at_end:
                state.earlier_choice_steps = state.choice_steps
            return measured(policy)

    # Files.

    def record(self, phase: str, row: dict[str, Any]) -> None:
        """Close an iteration."""
        self.tick()
        self.state.iteration += 1
        self.health = health(self.history)
        times = {"iteration": self.state.iteration, "wall_s": self.state.wall_s}
        self.log.add(times | {"episodes": self.history.ended} | self.counts(phase) | row)

    def counts(self, phase: str) -> dict[str, Any]:
        return {
            "phase": phase,
            "env_steps": self.state.env_steps,
            "falls": self.history.falls,
            "health": self.health and self.health.word,
        }

    @property
    def unsaved(self) -> bool:
        return self.place() != self.saved or not self.folder.checkpoints()

    @property
    def overdue(self) -> bool:
        waited = time.monotonic() - self.saved_at
        return waited >= self.settings.checkpoint_seconds or not self.folder.checkpoints()

    def checkpoint(
        self, arrays: dict[str, np.ndarray], policy: bytes, sampler: bytes | None
    ) -> None:
        """policy.onnx is then the best by the evidence so far. No step is spent on that."""
        folder, selection = self.folder, self.selection(policy)
        if not (self.at_end and self.state.evaluated_at == self.state.env_steps):
            self.choose(selection)
        journal.flush_to_disk(folder.transitions)
        files.write(folder.path / POLICY_FILE, selection.model(self.state.choice["chosen"]))
        files.write(folder.path / LAST_FILE, policy)
        if sampler:
            files.write(folder.path / SAMPLER_FILE, sampler)
        folder.save_checkpoint(arrays | {"state": self.state.to_array()})
        self.saved_at, self.saved = time.monotonic(), self.place()

    def summarise(self, status: str, error: str | None = None) -> None:
        self.tick()
        found = self.health
        ending = {
            "status": status,
            "error": error,
            "goal_reached": self.goal_reached,
            "health": found and found.word,
            "health_detail": found and found.text,
        }
        self.summary = write_summary(self.folder, self.state, self.history, ending)

    def tick(self) -> None:
        before, self.clock = self.clock, time.monotonic()
        self.state.wall_s += self.clock - before
