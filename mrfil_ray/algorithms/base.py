"""The RLlib Algorithm that every method shares: phases, rounds of steps, and evaluation."""

import time
import uuid
from collections.abc import Callable
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.utils.metrics import (
    ENV_RUNNER_RESULTS,
    EPISODE_RETURN_MEAN,
    EVALUATION_RESULTS,
    LEARNER_RESULTS,
    NUM_ENV_STEPS_SAMPLED_LIFETIME,
)

from mrfil_ray.algorithms.config import ImitationConfig
from mrfil_ray.algorithms.connection import connect
from mrfil_ray.algorithms.ray_private import OwnFolder, config_stays_local, trial_folder
from mrfil_ray.algorithms.refusals import RefusedCalls
from mrfil_ray.algorithms.runner import SampleRequest
from mrfil_ray.algorithms.schedules import OnTheClock, Schedule, TakingTurns
from mrfil_ray.data.episodes import Episodes
from mrfil_ray.errors import Interrupted
from mrfil_ray.nets.compute import stream
from mrfil_ray.runs import copies
from mrfil_ray.runs.choice import CLONE
from mrfil_ray.runs.export import export_policy, export_sampler
from mrfil_ray.runs.folder import RunFolder
from mrfil_ray.runs.health import recent_results
from mrfil_ray.runs.joining import with_encoder
from mrfil_ray.runs.opening import locked, open_run
from mrfil_ray.runs.outcomes import Figures
from mrfil_ray.runs.run import Run
from mrfil_ray.runs.runner_process import RunnerProcess
from mrfil_ray.runs.state import RunState

Metrics = dict[str, float]
ONLINE, REUSE = "online", "reuse"


class ImitationAlgorithm(RefusedCalls, OwnFolder, Algorithm):  # type: ignore[misc]
    """An iteration is one phase of pre-training, or `report_every` steps."""

    config: Any
    learner_group: Any
    metrics: Any
    config_class: ClassVar[type[ImitationConfig]]

    @classmethod
    def get_default_config(cls) -> ImitationConfig:
        return cls.config_class()

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.head_start = getattr(kwargs.get("config"), "head_start", None)
        if not self.head_start:
            connect()
        self.on_progress: Callable[[str, float], None] = lambda phase, share: None
        self.stopping = self.left = self.has_helpers = False
        self.whole = False
        """False while an update is under way, and after one that failed."""
        self.reported: dict[str, list[float]] = {}
        self.exits = ExitStack()
        super().__init__(*args, **kwargs)

    def setup(self, config: Any) -> None:
        began, trial = time.monotonic(), trial_folder(self)
        self.folder = RunFolder(Path(config.out or (trial or Path(self.logdir)) / "run"))
        runner = self.head_start.runner if self.head_start else RunnerProcess(began)
        try:
            resume = config.resume or not config.out
            self.plan = open_run(self.folder, config.given(), resume, runner.visit)
            self.settings = self.plan.settings
            self.config = config.bound(self.plan, self.folder)
            self.config.freeze()
            self.exits.enter_context(locked(self.folder))
            on_clock = self.settings.control_hz
            self.schedule: Schedule = OnTheClock(self, runner) if on_clock else TakingTurns(self)
            if not self.head_start or self.folder.checkpoints():
                self.need_helpers()
            shown, self.config = self.config, self.config.for_rllib()
            with nullcontext() if config.num_env_runners else config_stays_local():
                super().setup(self.config)
            self.config = shown
            # The Learner is local, so this hands over the object itself.
            self.learner = next(iter(self.learner_group.foreach_learner(lambda it: it))).get()
            self.restore_run(self.folder.load_checkpoint())
            self.exits.callback(lambda: self.run.log.close())
            self.state.wall_s += time.monotonic() - began
        except BaseException:
            runner.close()
            self.release()
            raise

    def need_helpers(self) -> None:
        """Cloning needs neither them nor Ray, so with a head start they come after it."""
        if not self.has_helpers:
            self.has_helpers = True
            if self.head_start:
                self.head_start.start_ray()
            self.start_helpers()

    # What a method may override.

    def start_helpers(self) -> None:
        """Actors of the method's own, which `self.exits` ends."""

    def phases(self) -> list[str]:
        return list(self.learner.agent.phases())

    def run_phase(self, name: str) -> Metrics:
        def progress(share: float) -> None:
            self.schedule.poll()
            self.on_progress(name, share)
            if name == REUSE:  # It is too long to wait for.
                self.check_stopping()

        if name == REUSE and self.run.reused:
            return dict(self.learner.reuse(self.run.reused, self.handed(self.run.reused), progress))
        return dict(self.learner.run_phase(name, progress))

    def restored(self) -> None:
        """Called once the learner has its weights back, before it is given its old steps."""

    def request(self, request: SampleRequest) -> SampleRequest:
        return request

    def rewarded(self, steps: Episodes) -> Episodes:
        """The environment's reward is taken away, unless a method asks for it."""
        return replace(steps, rewards=None)

    def learn(self, steps: Episodes, episodes: list[Any], earned: int) -> Metrics:
        """RLlib's `episodes` are empty unless requested, and for steps from before a resume."""
        return dict(self.learner.learn(self.handed(steps), self.state.env_steps, earned))

    # The loop.

    def handed(self, steps: Episodes) -> Episodes:
        """Real steps as the agent gets them."""
        decisions = self.learner.decisions.add(steps)
        return self.rewarded(decisions) if len(decisions) else decisions

    @property
    def state(self) -> RunState:
        return self.run.state

    @property
    def phase(self) -> str:
        """What the next iteration does."""
        phases = [*self.phases(), *([REUSE] if self.run.reused else [])]
        return next((name for name in phases if name not in self.state.phases), ONLINE)

    @property
    def finished(self) -> bool:
        return self.phase == ONLINE and self.run.at_end and not self.run.due

    def training_step(self) -> None:
        run = self.run
        if (phase := self.phase) != ONLINE:
            self.pretrain(phase)
        elif not run.due:
            self.need_helpers()
            end = run.iteration_end()
            while self.state.env_steps < end:
                run.look_for_goal(self.policy, partial(self.schedule.playing, test=True))
                if run.goal_reached:
                    break
                self.round(end)
            run.keep_snapshot(self.policy)

    def pretrain(self, phase: str) -> None:
        # The first step waits for an earlier run's policy, and for the clone's test.
        early = not (self.settings.from_runs or self.settings.until_success)
        self.on_progress(phase, 0)
        if early:
            self.schedule.during(phase)
        if phase != "cloning":
            self.need_helpers()
        self.whole = False
        self.report(self.run_phase(phase))
        self.schedule.hand_over()
        self.state.phases.append(phase)
        if early:
            self.schedule.during(self.phase)
        if phase == "cloning":
            self.run.selection(self.policy()).keep(CLONE)
        self.whole = True

    def next_steps(self) -> int:
        """The most new steps that the next iteration takes."""
        run = self.run
        if self.phase != ONLINE or run.due or run.at_end:
            return 0
        return max(run.iteration_end() - self.state.env_steps - len(run.backlog), 0)

    def next_request(self, end: int) -> SampleRequest:
        settings, so_far = self.settings, self.state.env_steps
        count = min(settings.round_steps - so_far % settings.round_steps, end - so_far)
        most = settings.steps - so_far if settings.learn_between_episodes else 0
        return self.request(
            SampleRequest(count, most, stream(settings.seed, "act", so_far), so_far)
        )

    def round(self, end: int) -> None:
        """Take steps, or find them in the journal, and learn from them."""
        self.check_stopping()
        rows, episodes, earned = self.schedule.take(end)
        steps = self.run.add(rows)
        self.whole = False
        self.report(self.learn(steps, episodes, earned))
        self.run.count(len(rows))
        self.whole = True
        self.schedule.hand_over()
        self.on_progress(ONLINE, self.state.env_steps / self.settings.steps)

    def report(self, metrics: Metrics) -> None:
        for name, value in metrics.items():
            self.reported.setdefault(name, []).append(value)

    def step(self) -> dict[str, Any]:
        self.reported = {}
        phase, idle, history = self.phase, self.finished, self.run.history
        steps, interventions = history.steps, history.interventions
        try:
            result = dict(super().step())
            row: dict[str, Any] = {
                name: float(np.mean(values)) for name, values in self.reported.items()
            }
            row |= (recent := recent_results(history, row))
            if new := history.steps - steps:
                row["intervention_share"] = (history.interventions - interventions) / new
            row |= self.schedule.metrics()
            result[LEARNER_RESULTS] = result.get(LEARNER_RESULTS, {}) | row
            if self.phase == ONLINE and self.run.due:
                result[EVALUATION_RESULTS] = self.evaluate()
                row |= self.run.newest_figures()
        except Exception as error:
            self.fail(error)
            raise
        if self.finished:
            self.schedule.halt()  # A goal may be reached with steps to spare.
        steps = self.state.env_steps
        runners = result.setdefault(ENV_RUNNER_RESULTS, {})
        if not idle:
            if self.settings.control_hz and history.results:
                runners[EPISODE_RETURN_MEAN] = Figures.of(history.recent()).mean_return
            returned = runners.get(EPISODE_RETURN_MEAN)
            row |= {"train_return": None if returned is None else float(returned)}
            self.run.record(phase, row)
            if phase != ONLINE or self.finished or self.run.overdue:
                self.checkpoint()
            self.run.summarise("finished" if self.finished else "running")
        runners[NUM_ENV_STEPS_SAMPLED_LIFETIME] = steps
        figures = self.run.newest_figures() | {
            "train_success_rate": recent.get("train_success_rate")
        }
        ends = {NUM_ENV_STEPS_SAMPLED_LIFETIME: steps, "done": self.finished}
        result |= self.run.counts(phase) | ends
        return result | {k: np.nan if v is None else v for k, v in figures.items()}

    def evaluate(self, parallel_train_future: Any = None) -> dict[str, Any]:
        """Deterministic episodes of the newest policy."""
        self.on_progress("evaluation", 0)
        playing = partial(self.schedule.playing, last=self.phase == ONLINE and self.run.at_end)
        results = self.run.evaluate(self.policy(), self.phase == ONLINE, playing)
        figures = Figures.of(results, self.run.history.tells_outcomes)
        returns = [result.total_reward for result in results]
        runners = {
            EPISODE_RETURN_MEAN: float(np.mean(returns)),
            "episode_returns": returns,
            "num_episodes": len(results),
        }
        score = self.plan.reference.score(figures.mean_return)
        return {ENV_RUNNER_RESULTS: runners, "score": score, "success_rate": figures.success_rate}

    # Checkpoints. RLlib's are copies of the run's folder.

    def policy(self) -> bytes:
        exported = export_policy(self.learner.policy_module.policy, self.plan.env_spec)
        return with_encoder(exported, self.plan.recipe.encoder)

    def checkpoint(self) -> None:
        sampler = export_sampler(self.learner.policy_module.policy, self.plan.env_spec)
        sampler = sampler and with_encoder(sampler, self.plan.recipe.encoder)
        self.run.checkpoint(self.learner.arrays(), self.policy(), sampler)

    def restore_run(self, arrays: dict[str, np.ndarray] | None) -> None:
        state = RunState.of(arrays.pop("state")) if arrays else RunState()
        self.run = Run(self.folder, self.plan, state, self.check_stopping)
        learned = self.run.recall()
        if arrays:
            self.learner.restore(arrays)
            self.restored()
        for steps in filter(None, [self.run.reused if REUSE in state.phases else None, learned]):
            self.learner.remember(self.handed(steps))
        self.whole, self.left = True, False
        if arrays and self.run.unsaved:  # Steps were written off.
            self.checkpoint()
        self.run.summarise("finished" if self.finished else "running")
        self.schedule.hand_over()

    def save_checkpoint(self, checkpoint_dir: str) -> None:
        self.save_to_path(checkpoint_dir)

    def load_checkpoint(self, checkpoint_dir: Any) -> None:
        self.restore_from_path(checkpoint_dir)

    def save_to_path(self, path: Any = None, **ignored: Any) -> str:
        """With no `path`, checkpoint in the run's own folder and return that."""
        if self.whole:
            self.checkpoint()
        target = RunFolder(Path(path or self.folder.path).resolve())
        if target.path != self.folder.path.resolve():
            copies.save_copy(self.folder, target)
        return str(target.path)

    def restore_from_path(self, path: Any, *args: Any, **ignored: Any) -> None:
        """Steps that this run took after the checkpoint are kept, and learned from again."""
        self.schedule.halt()
        arrays = copies.take_over(self.folder, RunFolder(Path(path)))
        self.run.log.close()
        self.restore_run(arrays)
        self.checkpoint()

    @classmethod
    def from_checkpoint(cls, path: Any, out: Any = None, **settings: Any) -> Any:  # type: ignore[override]
        """A new algorithm that goes on from a checkpoint or a run's folder, in a folder of its own.

        `settings` may raise `steps`, or give again an `env` that came from Python.
        """
        source = RunFolder(Path(getattr(path, "path", path)))
        copy = Path(out or Path.home() / "ray_results" / f"mrfil-{uuid.uuid4().hex[:8]}").resolve()
        RunFolder(copy).check_free()
        copies.copy_run(source, RunFolder(copy))
        given = {"algo": source.config()["algo"], "out": copy, "resume": True}
        return cls.get_default_config().imitation(**given, **settings).build_algo()

    # Stopping.

    def interrupt(self) -> None:
        """Have `train` raise `Interrupted` once the state is whole. Safe in a signal handler."""
        self.stopping = True
        self.schedule.interrupt()

    def check_stopping(self) -> None:
        if self.stopping:
            raise Interrupted

    def fail(self, error: Exception) -> None:
        """Save what is still sound. The disk may be what failed."""
        with suppress(Exception):
            self.leave()
        with suppress(OSError):
            self.run.summarise("failed", str(error) or type(error).__name__)

    def leave(self) -> None:
        if self.left:
            return
        self.left = True
        self.schedule.halt()
        if self.whole and self.run.unsaved:
            self.checkpoint()
        if self.run.summary["status"] == "running":
            self.run.summarise("stopped")

    def release(self) -> None:
        with self.exits:
            if hasattr(self, "schedule"):
                self.schedule.close()

    def cleanup(self) -> None:
        try:
            self.leave()
        finally:
            self.release()
