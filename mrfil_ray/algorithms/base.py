"""The RLlib Algorithm that every method shares: phases, rounds of steps, and evaluation."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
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

from mrfil_ray.agents.descent import Metrics
from mrfil_ray.algorithms.checkpoints import PlainCheckpoints
from mrfil_ray.algorithms.config import ImitationConfig
from mrfil_ray.algorithms.connection import connect
from mrfil_ray.algorithms.ray_private import OwnFolder, trial_folder
from mrfil_ray.algorithms.runner import SampleRequest, SampleResult
from mrfil_ray.data.episodes import Episodes
from mrfil_ray.errors import Interrupted
from mrfil_ray.nets.compute import stream
from mrfil_ray.runs.evaluation import Evaluator
from mrfil_ray.runs.folder import RunFolder
from mrfil_ray.runs.journal import episodes_of
from mrfil_ray.runs.opening import locked, open_run

ONLINE = "online"


class ImitationAlgorithm(PlainCheckpoints, OwnFolder, Algorithm):  # type: ignore[misc]
    """An iteration is one phase of pre-training, or `report_every` steps."""

    config: Any
    learner_group: Any
    metrics: Any
    config_class: ClassVar[type[ImitationConfig]]

    @classmethod
    def get_default_config(cls) -> ImitationConfig:
        return cls.config_class()

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        connect()
        self.on_progress: Callable[[str, float], None] = lambda phase, share: None
        self.stopping = self.runners_closed = False
        self.reported: dict[str, list[float]] = {}
        self.exits = ExitStack()
        super().__init__(*args, **kwargs)

    def setup(self, config: Any) -> None:
        self.clock, trial = time.monotonic(), trial_folder(self)
        self.folder = RunFolder(Path(config.out or (trial or Path(self.logdir)) / "run"))
        self.plan = open_run(self.folder, config.given(), config.resume or not config.out)
        self.settings = self.plan.settings
        self.evaluator = Evaluator(self.folder, self.plan, self.check_stopping)
        self.config = config.bound(self.plan, self.folder)
        self.config.freeze()
        try:
            self.exits.enter_context(locked(self.folder))
            self.start_helpers()
            super().setup(self.config)
            # The Learner is local, so this hands over the object itself.
            self.learner = next(iter(self.learner_group.foreach_learner(lambda it: it))).get()
            self.restore_run()
            self.sync_weights()
        except BaseException:
            self.release()
            raise

    # What a method may override.

    def start_helpers(self) -> None:
        """Actors of the method's own, which `self.exits` ends."""

    def phases(self) -> list[str]:
        return list(self.learner.agent.phases())

    def run_phase(self, name: str) -> Metrics:
        return dict(self.learner.run_phase(name, lambda share: self.on_progress(name, share)))

    def request(self, request: SampleRequest) -> SampleRequest:
        return request

    def rewarded(self, steps: Episodes) -> Episodes:
        """Real steps as the agent gets them. Only `sac` keeps the environment's reward."""
        return replace(steps, rewards=None)

    def learn(self, steps: Episodes, episodes: list[Any]) -> Metrics:
        """RLlib's `episodes` are empty unless requested, and for steps from before a resume."""
        return dict(self.learner.learn(self.rewarded(steps), self.state.env_steps))

    # The loop.

    @property
    def phase(self) -> str:
        """What the next iteration does."""
        return next((name for name in self.phases() if name not in self.state.phases), ONLINE)

    @property
    def finished(self) -> bool:
        learned = self.phase == ONLINE and self.state.env_steps >= self.settings.steps
        return learned and not self.evaluator.due(self.state)

    def training_step(self) -> None:
        state = self.state
        if (phase := self.phase) != ONLINE:
            self.on_progress(phase, 0)
            self.whole = False
            self.report(self.run_phase(phase))
            state.phases.append(phase)
            self.whole = True
            self.sync_weights()
            if phase == "cloning":
                self.evaluator.keep_clone(self.policy())
        elif not self.evaluator.due(state):
            end = self.iteration_end()
            while state.env_steps < end:
                self.round(end)

    def iteration_end(self) -> int:
        steps, every = self.state.env_steps, self.settings.report_every
        marks = [mark for mark in self.evaluator.marks if mark > steps]
        return min(steps // every * every + every, self.settings.steps, *marks[:1])

    def next_steps(self) -> int:
        """How many new steps the next iteration takes."""
        if self.phase != ONLINE or self.evaluator.due(self.state):
            return 0
        return max(self.iteration_end() - self.state.env_steps - len(self.backlog), 0)

    def round(self, end: int) -> None:
        """Take steps, or find them in the journal after a resume, and learn from them."""
        self.check_stopping()
        state, settings = self.state, self.settings
        count = min(
            settings.round_steps - state.env_steps % settings.round_steps, end - state.env_steps
        )
        most = settings.steps - state.env_steps if settings.learn_between_episodes else 0
        request = self.request(
            SampleRequest(count, most, stream(settings.seed, "act", state.env_steps))
        )
        episodes: list[Any] = []
        if len(self.backlog):
            rows, self.backlog = np.split(self.backlog, [request.steps])
        else:
            rows, episodes = self.sample(request)
        self.whole = False
        self.report(self.learn(episodes_of(rows), episodes))
        state.env_steps += len(rows)
        state.episodes += int((rows["terminal"] | rows["timeout"]).sum())
        state.falls += int(rows["terminal"].sum()) if settings.termination == "failure" else 0
        self.whole = True
        self.sync_weights()
        self.on_progress(ONLINE, state.env_steps / settings.steps)

    def sample(self, request: SampleRequest) -> tuple[np.ndarray, list[Any]]:
        group: Any = self.env_runner_group
        count = max(self.config.num_env_runners, 1)

        def take(runner: Any) -> SampleResult:
            i = max(runner.worker_index - 1, 0)
            share = request._replace(
                steps=(request.steps + i) // count, most=(request.most + i) // count
            )
            return runner.take(share)

        taken = group.foreach_env_runner(take, local_env_runner=not self.config.num_env_runners)
        self.metrics.aggregate([part.metrics for part in taken], key=ENV_RUNNER_RESULTS)
        return np.concatenate([part.rows for part in taken]), [e for p in taken for e in p.episodes]

    def sync_weights(self) -> None:
        group: Any = self.env_runner_group
        group.sync_weights(from_worker_or_learner_group=self.learner_group)

    def report(self, metrics: Metrics) -> None:
        for name, value in metrics.items():
            self.reported.setdefault(name, []).append(value)

    def step(self) -> dict[str, Any]:
        self.reported = {}
        phase, state, idle = self.phase, self.state, self.finished
        try:
            result = dict(super().step())
            row: dict[str, Any] = {
                name: float(np.mean(values)) for name, values in self.reported.items()
            }
            result[LEARNER_RESULTS] = result.get(LEARNER_RESULTS, {}) | row
            if self.phase == ONLINE and self.evaluator.due(state):
                result[EVALUATION_RESULTS] = found = self.evaluate()
                row |= {"eval_return": state.curve[-1][1], "score": found["score"]}
        except Exception as error:
            self.fail(error)
            raise
        counts = {"phase": phase, "env_steps": state.env_steps, "falls": state.falls}
        runners = result.setdefault(ENV_RUNNER_RESULTS, {})
        if not idle:
            returned = runners.get(EPISODE_RETURN_MEAN)
            row |= {"train_return": None if returned is None else float(returned)}
            self.record(counts | row, checkpoint=phase != ONLINE)
        runners[NUM_ENV_STEPS_SAMPLED_LIFETIME] = state.env_steps
        latest = state.curve[-1][1] if state.curve else None
        scores = {"eval_return": latest, "score": self.plan.reference.score(latest)}
        ends = {NUM_ENV_STEPS_SAMPLED_LIFETIME: state.env_steps, "done": self.finished}
        return result | counts | ends | {k: np.nan if v is None else v for k, v in scores.items()}

    def evaluate(self, parallel_train_future: Any = None) -> dict[str, Any]:
        """Deterministic episodes of the exported policy, on an environment of their own."""
        self.on_progress("evaluation", 0)
        if self.phase == ONLINE and self.state.env_steps >= self.settings.steps:
            self.close_runners()  # So that one environment is open at a time.
        values = self.evaluator.evaluate(self.policy(), self.state, counts=self.phase == ONLINE)
        mean = float(np.mean(values))
        runners = {
            EPISODE_RETURN_MEAN: mean,
            "episode_returns": values,
            "num_episodes": len(values),
        }
        return {ENV_RUNNER_RESULTS: runners, "score": self.plan.reference.score(mean)}

    # Stopping.

    def interrupt(self) -> None:
        """Have `train` raise `Interrupted` once the state is whole. Safe in a signal handler."""
        self.stopping = True
        if not self.config.num_env_runners:
            self.env_runner.journal.stopping = True

    def check_stopping(self) -> None:
        if self.stopping:
            raise Interrupted

    def close_runners(self) -> None:
        if getattr(self, "env_runner_group", None) is not None and not self.runners_closed:
            self.runners_closed = True
            self.env_runner_group.stop()  # type: ignore[union-attr]

    def release(self) -> None:
        with self.exits:
            self.close_runners()

    def cleanup(self) -> None:
        try:
            self.leave()
        finally:
            self.release()
