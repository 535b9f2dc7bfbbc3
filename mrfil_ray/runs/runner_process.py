"""The learner's end of the env runner's process: requests, weights, and restarts after faults."""

import logging
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

import cloudpickle
import gymnasium as gym

from mrfil_ray.envs import EnvRecipe, FlatEnv
from mrfil_ray.errors import Interrupted, RunError, UserError
from mrfil_ray.policies.rollout import Rollout
from mrfil_ray.runs.folder import RunFolder
from mrfil_ray.runs.plan import Plan

RUNNER_LOCK = ".runner.lock"
CLOSING_S = 20.0
"""How long the environment gets to close, which may park a rig."""
log = logging.getLogger(__name__)


class Weights(NamedTuple):
    version: int
    model: bytes | None
    """The exploring policy as ONNX. With none, actions are uniformly random."""
    seed: int
    expert_share: float


class RunnerProcess:
    """The process starts when it is first needed, and never beside an earlier one."""

    def __init__(self, launched: float, meanwhile: Callable[[], object] = lambda: None) -> None:
        """`launched` is when the run's command began. `meanwhile` fills the wait for a `visit`."""
        self.launched, self.meanwhile = launched, meanwhile
        self.process: subprocess.Popen[bytes] | None = None
        self.plan: Plan | None = None
        self.output: Path | None = None
        """Where the process prints, once it has a run."""
        self.standing: dict[str, tuple[Any, ...]] = {}
        """The requests in force, which a new process is sent again."""
        self.faults = 0
        """Since the last whole episode."""
        self.stopping = False

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # It travels in RLlib's config.

    # Requests.

    def visit[T](self, recipe: EnvRecipe, function: Callable[[FlatEnv], T]) -> T:
        """`recipe.visit`, but in the process, where the environment then stays open."""
        self.register(recipe)
        self.send("visit", recipe, function)
        self.meanwhile()
        answer: T = self.answer()[0]
        return answer

    def attach(self, plan: Plan, folder: RunFolder) -> None:
        self.plan = plan
        self.register(plan.recipe)
        self.hold("attach", plan, folder, self.launched, self.output)

    def register(self, recipe: EnvRecipe) -> None:
        if spec := gym.registry.get(recipe.id):
            self.hold("register", spec)

    def hand_over(self, weights: Weights) -> None:
        self.hold("weights", weights)

    def home(self) -> None:
        self.send("home")

    def act(self) -> None:
        """Take the run's remaining steps, until an episode is asked for."""
        if "act" not in self.standing:
            self.hold("act")

    def play(self, model: bytes, seed: int) -> Rollout:
        """After the training episode under way. One that a fault cuts short is played again."""
        self.standing.pop("act", None)
        while True:
            self.send("play", model, seed)
            for played in self.answer():
                return played

    # Messages.

    def hold(self, name: str, *arguments: Any) -> None:
        self.send(name, *arguments)
        self.standing[name] = arguments

    def send(self, name: str, *arguments: Any) -> None:
        try:
            message = name, cloudpickle.dumps(arguments)
        except (TypeError, pickle.PicklingError) as error:
            raise UserError(
                "With control_hz, the environment's function and arguments and any expert are "
                f"sent to another process, and one cannot be: {error}. Open devices inside them."
            ) from None
        if not self.process:
            self.start()
        with suppress(OSError):  # `poll` finds out why.
            self.connection.send(message)

    def answer(self) -> list[Any]:
        """Empty if the process was replaced first."""
        asked = self.process
        while not (answers := self.poll(0.1)) and self.process is asked:
            pass
        return answers

    def poll(self, seconds: float = 0) -> list[Any]:
        """Deal with what the process has said, waiting up to `seconds` for anything."""
        self.check_stopping()
        while self.process and self.connection.poll(seconds):
            try:
                kind, value = self.connection.recv()
            except EOFError, OSError:
                kind, value = "error", None
            if kind == "answer":
                return [value]
            if kind == "warning":
                log.warning(value)
            elif kind == "sound":
                self.faults = 0
            else:
                self.recover(value)
            seconds = 0
        # A child of the environment's own may keep the connection open.
        if self.process and self.process.poll() is not None and not self.connection.poll():
            self.recover(None)
        return []

    # The process.

    def start(self) -> None:
        self.check_stopping()
        self.connection, theirs = multiprocessing.Pipe()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "mrfil_ray.runs.acting", str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            )
        for name, arguments in self.standing.items():
            self.send(name, *arguments)

    def recover(self, error: Exception | None) -> None:
        """Replace a process that has failed or died, unless that keeps happening."""
        status = self.wait()
        self.stopping |= not (error or status)  # A signal told it to stop.
        self.check_stopping()
        error = error or RunError(death(status))
        # An environment that would not open again may only need more time.
        passing = isinstance(error, RunError) or (self.faults and isinstance(error, UserError))
        if not (passing and self.plan and self.faults < self.plan.settings.restarts):
            raise error
        self.faults += 1
        log.warning(f"{str(error).rstrip('.')}. The environment is opened again.")
        self.start()

    def wait(self) -> int:
        """For the process to end. Its exit status."""
        assert self.process
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(CLOSING_S)
        self.process.kill()
        status, self.process = self.process.wait(), None
        with self.connection, suppress(EOFError, OSError):
            while self.connection.poll():
                kind, value = self.connection.recv()
                if kind in ("warning", "error"):
                    log.warning(value)
        return status

    def interrupt(self) -> None:
        """The step under way is the last. Safe in a signal handler."""
        self.stopping = True
        if process := self.process:
            process.terminate()

    def check_stopping(self) -> None:
        if self.stopping:
            raise Interrupted

    def close(self) -> None:
        """Close the environment and end the process. A later request starts another."""
        self.standing.pop("act", None)
        if self.process:
            self.process.terminate()
            self.wait()


def death(status: int) -> str:
    if status == -signal.SIGALRM:
        return "The environment did not return in time (see step_timeout and reset_timeout)."
    how = f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
    return f"The env runner's process {how}."
