"""The env runner of a run on the clock: a process that alone opens the environment.

It loads neither torch nor Ray. It acts with the newest weights that it was sent, and the learner
reads its steps from the journal. `RunnerProcess` starts it and speaks to it.
"""

import gc
import logging
import os
import pickle
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import gymnasium as gym
import numpy as np
from filelock import FileLock

from mrfil_ray.envs import EnvRecipe, FlatEnv
from mrfil_ray.errors import Interrupted, RunError, UserError
from mrfil_ray.policies.load import OnnxPolicy
from mrfil_ray.runs.collector import Journal
from mrfil_ray.runs.evaluation import playing
from mrfil_ray.runs.folder import RunFolder
from mrfil_ray.runs.journal import EVALUATION_TALLY, count_rows
from mrfil_ray.runs.plan import Plan
from mrfil_ray.runs.runner_process import CLOSING_S, RUNNER_LOCK, Weights
from mrfil_ray.runs.timing import RunnerClock, deadline

STALE_S = 5.0
"""A reset that has waited longer for its first step is made again."""


class Forwarding(logging.Handler):
    """Warnings are for the learner's process to show."""

    def __init__(self, tell: Callable[[str, str], None]) -> None:
        super().__init__(logging.WARNING)
        self.tell = tell

    def emit(self, record: logging.LogRecord) -> None:
        self.tell("warning", record.getMessage())


class ClockRunner:
    """Serves requests between episodes, and otherwise acts."""

    def __init__(self, connection: Connection) -> None:
        self.connection, self.lock, self.exits = connection, threading.Lock(), ExitStack()
        self.requests: SimpleQueue[tuple[str, bytes] | None] = SimpleQueue()
        self.env: FlatEnv | None = None
        self.newest: tuple[Weights, OnnxPolicy | None] | None = None
        self.policy: OnnxPolicy | None = None
        self.acting = self.ending = self.in_episode = self.has_finished_one = False
        self.taken = self.budget = 0
        self.reset_at = -np.inf

    # Messages.

    def tell(self, kind: str, value: Any = None) -> None:
        with self.lock, suppress(OSError):
            self.connection.send((kind, value))

    def listen(self) -> None:
        """On a thread of its own, so that no step waits for weights to load."""
        try:
            while True:
                name, arguments = self.connection.recv()
                if name == "weights":
                    (weights,) = pickle.loads(arguments)
                    self.newest = weights, weights.model and OnnxPolicy(weights.model, weights.seed)
                else:
                    self.requests.put((name, arguments))
        except EOFError, OSError:
            pass  # The learner's process is gone.
        finally:
            self.end()

    def end(self, *signalled: object) -> None:
        self.ending = True
        self.requests.put(None)

    def check_ending(self) -> None:
        if self.ending:
            raise Interrupted

    # Requests.

    def register(self, spec: Any) -> None:
        """What the learner's script registered is unknown here."""
        gym.registry.setdefault(spec.id, spec)

    def open(self, recipe: EnvRecipe) -> FlatEnv:
        self.env = recipe.wrap(self.env.env) if self.env else recipe.make()
        return self.env

    def visit(self, recipe: EnvRecipe, function: Callable[[FlatEnv], Any]) -> None:
        self.tell("answer", function(self.open(recipe)))

    def attach(self, plan: Plan, folder: RunFolder, launched: float, log: Path | None) -> None:
        if log:
            with log.open("a") as file:
                os.dup2(file.fileno(), 1)
                os.dup2(file.fileno(), 2)
        self.exits.enter_context(FileLock(folder.path / RUNNER_LOCK))
        env, steps = self.open(plan.recipe), folder.transitions
        env.clock = self.clock = RunnerClock(plan.settings, steps, launched)
        self.taken, self.budget = count_rows(steps, plan)[0], plan.settings.steps
        self.journal = Journal(plan, steps, env)
        self.journal.rng = np.random.default_rng([plan.settings.seed, self.taken])
        self.player = self.exits.enter_context(
            playing(lambda _: env, steps / EVALUATION_TALLY, self.check_ending)
        )
        gc.freeze()  # A full collection would take longer than a step has.
        with suppress(PermissionError):
            os.nice(-10)

    def home(self) -> None:
        """Reset ahead of the first step."""
        if self.taken < self.budget:
            self.journal.reset()
            self.reset_at = time.monotonic()

    def act(self) -> None:
        self.acting = True

    def play(self, model: bytes, seed: int) -> None:
        self.acting, self.in_episode, self.reset_at = False, False, -np.inf
        self.journal.lend()
        played = self.player(model, seed)
        self.finish_episode()
        self.tell("answer", played)

    # Acting.

    def step(self) -> None:
        journal = self.journal
        if not self.in_episode:
            if time.monotonic() - self.reset_at > STALE_S:
                self.home()
            self.in_episode, self.reset_at = True, -np.inf
            self.check_ending()
        journal.row["round"] = self.taken
        journal.step(self.action())
        journal.drain()
        self.taken += 1
        if journal.at_episode_end:
            self.finish_episode()

    def action(self) -> np.ndarray:
        assert self.newest
        journal, (weights, policy) = self.journal, self.newest
        journal.expert_share = weights.expert_share
        self.clock.timing.weights_version = weights.version
        if not policy:
            return journal.flat.env_spec.random_action(journal.rng)
        if self.policy and policy is not self.policy:
            policy.state = self.policy.state
        self.policy = policy
        return policy(journal.observation, journal.flat.elapsed)

    def finish_episode(self) -> None:
        self.in_episode = False
        if not self.has_finished_one:
            self.has_finished_one = True
            self.tell("sound")

    def serve(self) -> None:
        while not self.ending:
            has_steps = self.acting and self.taken < self.budget
            if has_steps and (self.in_episode or self.requests.empty()):
                self.step()
            elif request := self.requests.get():
                name, arguments = request
                getattr(self, name)(*pickle.loads(arguments))

    def run(self) -> None:
        """The environment is closed whatever ends it."""
        threading.Thread(target=self.listen, daemon=True).start()
        with self.exits:
            self.reporting(self.serve)
            self.reporting(self.close_env)

    def reporting(self, call: Callable[[], None]) -> None:
        try:
            with suppress(Interrupted):
                call()
        except Exception as error:
            expected = isinstance(error, UserError | RunError | OSError)
            if self.budget or not expected:  # Before that, it would land on the terminal.
                traceback.print_exc()
            self.tell("error", error if expected else RunError(f"The env runner raised {error!r}"))

    def close_env(self) -> None:
        if self.env:
            with deadline(CLOSING_S):
                self.env.close()


def main() -> None:
    runner = ClockRunner(Connection(int(sys.argv[1])))
    logging.getLogger("mrfil_ray").addHandler(Forwarding(runner.tell))
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # The learner's process answers for both.
    signal.signal(signal.SIGINT, runner.end)
    signal.signal(signal.SIGTERM, runner.end)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    runner.run()


if __name__ == "__main__":
    main()
