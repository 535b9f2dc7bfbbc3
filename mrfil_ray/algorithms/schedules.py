"""How steps and learning share the time: by taking turns, or at once and on the clock."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np
from ray.rllib.utils.metrics import ENV_RUNNER_RESULTS

from mrfil_ray.algorithms.runner import SampleRequest, SampleResult
from mrfil_ray.envs.given import Instance
from mrfil_ray.nets.compute import stream
from mrfil_ray.runs.evaluation import Play
from mrfil_ray.runs.export import export_sampler
from mrfil_ray.runs.journal import rows_after
from mrfil_ray.runs.runner_process import RunnerProcess, Weights
from mrfil_ray.runs.timing import Timing


class Round(NamedTuple):
    rows: np.ndarray
    episodes: list[Any]
    """RLlib's, if they were requested and the steps are new."""
    earned: int
    """The number of steps to make updates for."""


class Schedule(ABC):
    def __init__(self, algo: Any) -> None:
        self.algo = algo
        """The `ImitationAlgorithm` that it serves."""

    @abstractmethod
    def take(self, end: int) -> Round:
        """The next steps to learn from, in an iteration that ends at step `end`."""

    @abstractmethod
    def playing(self, last: bool = False, test: bool = False) -> AbstractContextManager[Play]:
        """For the `last` evaluation, an earlier one, or a `test` of the success rate."""

    @abstractmethod
    def interrupt(self) -> None:
        """Take no further step. Safe in a signal handler."""

    def hand_over(self) -> None:
        """The learner has new weights. RLlib's `sync_weights` would need Ray."""
        self.algo.get_module().set_state(self.algo.learner.policy_module.get_state())

    def during(self, phase: str) -> None:
        """Pre-training is at this phase, and steps need not wait for its end."""
        return None

    def poll(self) -> None:
        """Attend to the env runner in the midst of a long computation."""
        return None

    def halt(self) -> None:
        """Have the journal stand still."""
        return None

    def metrics(self) -> dict[str, Any]:
        return {}

    def close(self) -> None:
        self.halt()
        if group := vars(self.algo).get("env_runner_group"):
            group.stop()


class TakingTurns(Schedule):
    """RLlib's env runners take a round of steps, and wait while the learner learns from it."""

    closed = False

    def take(self, end: int) -> Round:
        run = self.algo.run
        request = self.algo.next_request(end)
        episodes: list[Any] = []
        if len(run.backlog):
            rows, run.backlog = np.split(run.backlog, [request.steps])
        else:
            rows, episodes = self.sample(request)
        return Round(rows, episodes, len(rows))

    def sample(self, request: SampleRequest) -> tuple[np.ndarray, list[Any]]:
        algo = self.algo
        count = max(algo.config.num_env_runners, 1)
        # The newest steps tell of the episode under way only where there is one env runner.
        request = request._replace(give_up=count == 1 and algo.learner.agent.is_lost())

        def take(runner: Any) -> SampleResult:
            i = max(runner.worker_index - 1, 0)
            share = request._replace(
                steps=(request.steps + i) // count, most=(request.most + i) // count
            )
            return runner.take(share)

        taken = algo.env_runner_group.foreach_env_runner(take, local_env_runner=self.is_local)
        algo.metrics.aggregate([part.metrics for part in taken], key=ENV_RUNNER_RESULTS)
        return np.concatenate([part.rows for part in taken]), [e for p in taken for e in p.episodes]

    @property
    def is_local(self) -> bool:
        return not self.algo.config.num_env_runners

    def playing(self, last: bool = False, test: bool = False) -> AbstractContextManager[Play]:
        """On an environment of its own, unless a test or an instance calls for training's."""
        if last:
            self.close()  # So that one environment is open at a time.
        shared = test or isinstance(self.algo.plan.recipe.factory, Instance)
        lends = shared and self.is_local and not self.closed
        return self.algo.run.playing(self.algo.env_runner.journal.lend if lends else None)

    def interrupt(self) -> None:
        if self.is_local:
            self.algo.env_runner.journal.stopping = True

    def hand_over(self) -> None:
        algo = self.algo
        if self.is_local:
            return super().hand_over()
        algo.env_runner_group.sync_weights(from_worker_or_learner_group=algo.learner_group)

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            super().close()


class OnTheClock(Schedule):
    """An env runner acts in its own process, and the learner follows it through the journal."""

    def __init__(self, algo: Any, runner: RunnerProcess) -> None:
        super().__init__(algo)
        self.runner, self.version = runner, int(self.timing().weights_version)
        self.owed = 0
        """Steps that the learner has been given, and has had no time to make updates for."""
        runner.attach(algo.plan, algo.folder)

    def timing(self) -> Timing:
        return Timing.read(self.algo.folder.transitions)

    def take(self, end: int) -> Round:
        """All the steps that have arrived, with at most one round's updates."""
        algo, size = self.algo, self.algo.settings.round_steps
        run, left = algo.run, end - algo.state.env_steps
        self.runner.act()
        while True:
            known = run.history.steps + len(run.backlog)
            new = rows_after(algo.folder.transitions, algo.plan, known)
            run.backlog = np.concatenate([run.backlog, new])
            enough = len(run.backlog) >= np.clip(size - self.owed, 1, left)
            self.runner.poll(0 if enough else 0.02)
            if enough:
                break
        rows, run.backlog = np.split(run.backlog, [left])
        earned = min(self.owed + len(rows), size)
        self.owed += len(rows) - earned
        return Round(rows, [], earned)

    def playing(self, last: bool = False, test: bool = False) -> AbstractContextManager[Play]:
        return nullcontext(self.runner.play)

    def interrupt(self) -> None:
        self.runner.interrupt()

    def hand_over(self) -> None:
        algo, module = self.algo, self.algo.learner.policy_module
        super().hand_over()
        self.version += 1
        fitted = bool(module.normaliser.fitted)
        model = export_sampler(module.exploration, algo.plan.env_spec) if fitted else None
        seed = stream(algo.settings.seed, "weights", self.version)
        share = algo.next_request(algo.settings.steps).expert_share
        self.runner.hand_over(Weights(self.version, model, seed, share))

    def during(self, phase: str) -> None:
        if phase == "cloning":
            self.runner.home()
        else:
            self.runner.act()

    def poll(self) -> None:
        self.runner.poll()

    def halt(self) -> None:
        self.runner.close()

    def metrics(self) -> dict[str, Any]:
        figures = self.timing().figures()
        del figures["first_step_s"]
        return figures | {"steps_without_updates": self.owed}
