"""Running a sweep's trials on Ray Tune, and keeping its record."""

import json
import os
import secrets
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil
import ray
from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.stopper import NoopStopper

from mrfil_ray import files
from mrfil_ray.algorithms.connection import connect
from mrfil_ray.errors import RunError, UserError
from mrfil_ray.experiments import machines
from mrfil_ray.experiments.lease import leased
from mrfil_ray.experiments.machines import Resources
from mrfil_ray.experiments.results import FILES, RECORD, flat, read_record, read_summary
from mrfil_ray.experiments.shipping import check_included, stage
from mrfil_ray.experiments.stopping import shielded, shut_down, start_lifeline
from mrfil_ray.experiments.storage import Storage
from mrfil_ray.experiments.sweep_file import SweepFile
from mrfil_ray.runs.folder import DEMOS, FORMAT_VERSION, RunFolder
from mrfil_ray.runs.opening import locked, resumed
from mrfil_ray.runs.plan import Material, Plan, prepare

TUNE_ENV = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # It would kill a trial that needs ten seconds to stop.
}
WORKER_ENV = {"RAY_CHDIR_TO_TRIAL_DIR": "0"}
Board = dict[str, dict[str, Any]]
"""By trial: its status and newest result."""


@contextmanager
def claimed(storage: Storage, resume: bool, on_lost: Callable[[], None]) -> Iterator[None]:
    """The sweep's folder, for this driver alone. One that holds anything else is refused."""
    with ExitStack() as exits:
        try:
            if storage.is_remote:
                exits.enter_context(leased(storage, on_lost))
            storage.pull(wanted=lambda name: name.endswith(FILES))
            if (storage.local / RECORD).exists():
                if not resume:
                    raise UserError(
                        f"{storage.where} holds a sweep already. Give --resume, or another --out."
                    )
            elif any(name[0] != "." and name != "ray.log" for name in storage.listing()):
                raise UserError(f"{storage.where} exists and is not empty. Choose another --out.")
            storage.local.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UserError(f"Cannot use {storage.where}: {error}") from None
        exits.enter_context(locked(RunFolder(storage.local)))
        yield


@dataclass
class Sweep:
    """Making one checks the whole file. Nothing is written or started until `start`."""

    file: SweepFile
    plans: dict[str, Plan] = field(default_factory=dict)
    cache: dict[str, Material] = field(default_factory=dict)
    board: Board = field(default_factory=dict)
    experts: dict[str, str] = field(default_factory=dict)
    """Where workers on other machines have each expert's file."""
    processes: list[psutil.Process] = field(default_factory=list)
    """Those of the Ray that it started."""
    stopping: bool = False

    def __post_init__(self) -> None:
        check_included(self.file)
        for trial in self.file.trials:
            try:
                self.plans[trial.name] = plan = prepare(trial.given, self.cache)[0]
                if self.file.options.early_stopping and not (
                    plan.settings.eval_episodes and plan.settings.eval_every
                ):
                    raise UserError("Early stopping selects on evaluations, which are turned off.")
            except UserError as error:
                raise UserError(f"{self.file.path}, trial {trial.name}: {error}") from None

    def shares(self, found: list[machines.Machine]) -> dict[str, Resources]:
        """Of the trials that have yet to run: all of them, until the folder is opened."""
        waiting = [n for n in self.plans if not self.board or self.board[n]["status"] == "waiting"]
        options, count = self.file.options, len(waiting)
        return {
            name: machines.share(self.plans[name].settings, options, count, found, place)
            for place, name in enumerate(waiting)
        }

    def start(self, storage: Storage, address: str | None, nodes: int, shipped: Path) -> str | None:
        """Start or join Ray, check the machines, and open the folder. Returns the dashboard."""
        runtime: dict[str, Any] = {"env_vars": WORKER_ENV}
        if address:
            self.experts = stage(self.file, shipped, ("expert",))
            runtime["working_dir"] = str(shipped)
        with shielded() as self.processes:
            dashboard = connect(address, dashboard=True, runtime_env=runtime)
        self.shares(machines.wait_for(nodes, self.file.options.wait_seconds))
        if address:
            machines.check_shared(storage)
        self.open(storage)
        return dashboard

    def interrupt(self) -> None:
        """Have `run` return once every trial has saved. Safe in a signal handler."""
        self.stopping = True

    def close(self) -> None:
        shut_down(self.processes)

    def open(self, storage: Storage) -> None:
        """Give every trial its folder, so that a report shows it before it has started."""
        root = storage.local
        self.record = read_record(root)
        folders = {
            trial.name: RunFolder(root / "trials" / trial.name) for trial in self.file.trials
        }
        self.save_record(storage)
        for trial in self.file.trials:
            old_goal = None
            if (folder := folders[trial.name]).exists:
                old_goal = folder.config().get("until_success")
                self.plans[trial.name] = resumed(folder, trial.given, self.cache)
            else:
                folder.create(*prepare(trial.given, self.cache), shared=root / DEMOS)
            summary, settings = flat(read_summary(folder.path)), self.plans[trial.name].settings
            goal = settings.until_success
            reached = summary.get("goal_reached") and goal and old_goal and goal <= old_goal
            done = summary["status"] == "finished" and (
                summary["env_steps"] == settings.steps or reached
            )
            early = (
                self.record.get(trial.name, {}).get("status") == "stopped early"
                and self.file.options.early_stopping
            )
            status = "finished" if done else "stopped early" if early else "waiting"
            self.board[trial.name] = {
                **summary,
                "eval_return": summary.get("final_return"),
                "status": status,
            }
            self.record[trial.name] = {"status": status}
        files.write(root / "sweep.yaml", self.file.text)
        self.save_record(storage)

    def save_record(self, storage: Storage) -> None:
        """What only the driver knows: which trials there are, and how Tune ended them."""
        record = {"format_version": FORMAT_VERSION, "trials": self.record}
        files.write(storage.local / RECORD, json.dumps(record, indent=1))
        storage.push()

    def scheduler(self) -> ASHAScheduler | None:
        if (asha := self.file.options.early_stopping) is None:
            return None
        return ASHAScheduler(
            time_attr="env_steps",
            metric="merit",
            mode="max",
            grace_period=asha.grace_steps,
            reduction_factor=asha.reduction_factor,
            max_t=max(asha.grace_steps, *(plan.settings.steps for plan in self.plans.values())) + 1,
        )

    def run(self, storage: Storage, show: Callable[[Board], None]) -> None:
        from mrfil_ray.experiments.trial import Trial

        options, shares = self.file.options, self.shares(machines.machines())
        if not shares:
            return
        scratch = f"mrfil-{secrets.token_hex(8)}"

        def config(name: str) -> dict[str, Any]:
            settings = self.plans[name].settings
            changes: dict[str, Any] = {"threads": int(shares[name]["CPU"])}
            if (expert := getattr(settings, "expert", None)) in self.experts:
                changes["expert"] = self.experts[expert]
            return {"name": name, "out": storage.where, "scratch": scratch, "changes": changes}

        os.environ.update(TUNE_ENV)
        lifeline = start_lifeline(scratch)
        with tempfile.TemporaryDirectory(
            prefix="mrfil-tune-", ignore_cleanup_errors=True
        ) as tune_state:
            tune.Tuner(
                tune.with_resources(
                    Trial, lambda c: tune.PlacementGroupFactory([shares[c["trial"]["name"]]])
                ),
                param_space={"trial": tune.grid_search([config(name) for name in shares])},
                tune_config=tune.TuneConfig(
                    scheduler=self.scheduler(), max_concurrent_trials=options.max_concurrent
                ),
                run_config=tune.RunConfig(
                    storage_path=tune_state,
                    verbose=0,
                    stop=Halt(self, lifeline),
                    callbacks=[Watcher(self, storage, shares, show)],
                    failure_config=tune.FailureConfig(max_failures=options.retries),
                    checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                ),
            ).fit()
        for row in self.board.values():
            if row["status"] in ("running", "retrying"):
                row["status"] = "stopped"
        if storage.is_remote:
            with suppress(ray.exceptions.RayError):
                machines.on_each(lambda: shutil.rmtree(Path(tempfile.gettempdir(), scratch), True))


@dataclass
class Halt(tune.Stopper):
    """Once the sweep is interrupted, tells its trials to stop, and ends it when they have."""

    sweep: Sweep
    lifeline: Any

    def __reduce__(self) -> Any:
        return NoopStopper, ()  # As for the Watcher.

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        if not self.sweep.stopping:
            return False
        ray.kill(self.lifeline)
        return all(row["status"] != "running" for row in self.sweep.board.values())


@dataclass
class Watcher(tune.Callback):
    """Follows the trials, and gives up on machines that stay away."""

    sweep: Sweep
    storage: Storage
    shares: dict[str, Resources]
    show: Callable[[Board], None]
    checked: float = 0.0
    possible: float = field(default_factory=time.monotonic)

    def __reduce__(self) -> Any:
        return tune.Callback, ()  # Tune pickles its callbacks for a restore that is never used.

    def update(self, trial: Any, ended: bool = False, **values: Any) -> None:
        name = trial.config["trial"]["name"]
        self.sweep.board[name] |= values
        if ended:
            self.sweep.record[name] = values
            self.sweep.save_record(self.storage)

    def on_trial_start(self, *, trial: Any, **info: Any) -> None:  # type: ignore[override]
        self.update(trial, status="running", phase="starting", error=None)

    def on_trial_result(self, *, trial: Any, result: dict[str, Any], **info: Any) -> None:  # type: ignore[override]
        self.update(trial, **result)

    def on_trial_recover(self, *, trial: Any, **info: Any) -> None:  # type: ignore[override]
        self.update(trial, status="retrying")

    def on_trial_complete(self, *, trial: Any, **info: Any) -> None:  # type: ignore[override]
        row = self.sweep.board[trial.config["trial"]["name"]]
        endings = {"error": "failed", "finished": "finished", "interrupted": "stopped"}
        status = next((word for key, word in endings.items() if row.get(key)), "stopped early")
        self.update(trial, ended=True, status=status, error=row.get("error"))

    def on_trial_error(self, *, trial: Any, **info: Any) -> None:  # type: ignore[override]
        if self.sweep.stopping:
            return self.update(trial, ended=True, status="stopped")
        error = str(trial.get_error()).strip().splitlines()[-1]
        self.update(trial, ended=True, status="failed", error=error)

    def on_step_end(self, **info: Any) -> None:  # type: ignore[override]
        if (now := time.monotonic()) - self.checked < 1:
            return
        self.checked, board = now, self.sweep.board
        self.show(board)
        left = [
            name
            for name, row in board.items()
            if row["status"] in ("waiting", "running", "retrying")
        ]
        found = machines.machines()
        if not left or any(machine.fits(self.shares[name]) for name in left for machine in found):
            self.possible = now
        elif now - self.possible > self.sweep.file.options.wait_seconds:
            raise RunError("No machine that is left can run the remaining trials. Use --resume.")
