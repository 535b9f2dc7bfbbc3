"""The machines under a sweep: waiting for them, checking their storage, and sharing them out."""

import math
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from mrfil_ray.errors import UserError
from mrfil_ray.experiments.storage import Storage
from mrfil_ray.experiments.sweep_file import SweepOptions
from mrfil_ray.settings import RunSettings

MOST_PER_GPU = 8
Resources = dict[str, float]


@dataclass(frozen=True)
class Machine:
    cpus: int
    gpus: int
    address: str = "here"
    id: str = ""

    def fits(self, wanted: Resources) -> bool:
        return self.cpus >= wanted["CPU"] and self.gpus >= wanted.get("GPU", 0)


def machines() -> list[Machine]:
    return [
        Machine(
            int(have.get("CPU", 0)),
            int(have.get("GPU", 0)),
            node["NodeManagerAddress"],
            node["NodeID"],
        )
        for node in ray.nodes()
        if node["Alive"] and (have := node["Resources"])
    ]


def wait_for(count: int, seconds: float) -> list[Machine]:
    deadline = time.monotonic() + seconds
    while len(found := machines()) < count:
        if time.monotonic() > deadline:
            raise UserError(
                f"Only {len(found)} of {count} machines joined in {seconds:.0f} s. See why with "
                f"`ray monitor cluster.yaml`, or give --nodes {len(found)} to go on without."
            )
        time.sleep(1)
    return found


def on_each[T](function: Callable[[], T]) -> dict[Machine, T]:
    task: Any = ray.remote(num_cpus=0, max_retries=0)(function)
    calls = {
        machine: task.options(
            scheduling_strategy=NodeAffinitySchedulingStrategy(machine.id, soft=False)
        ).remote()
        for machine in machines()
    }
    return {machine: ray.get(call, timeout=300) for machine, call in calls.items()}


def check_shared(storage: Storage) -> None:
    """Every machine must read what this one wrote there, and write where this one can read."""
    name, where = f".probe-{secrets.token_hex(8)}", storage.where

    def answer() -> str | None:
        try:
            theirs = Storage(where)
            theirs.close()
            theirs.write(f"{name}-{ray.get_runtime_context().get_node_id()}", theirs.read(name))
        except (OSError, UserError) as error:
            return str(error)
        return None

    try:
        storage.write(name, name.encode())
    except OSError as error:
        raise UserError(f"Cannot write to {where}: {error}") from None
    answers = on_each(answer)
    for probe in (name, *(f"{name}-{machine.id}" for machine in answers)):
        storage.delete(probe)
    for machine, problem in answers.items():
        if problem:
            raise UserError(
                f"{where} is not shared with the machine {machine.address} ({problem}). Mount one "
                "folder at that path on every machine, or use an s3:// URI."
            )


def share(
    settings: RunSettings, options: SweepOptions, trials: int, found: list[Machine], place: int = 0
) -> Resources:
    """What the trial at `place` in the queue reserves, its reward actor included.

    That is never more than one machine has. Of the trials that can run at once, those for which
    the GPUs have no room take CPUs alone, unless they ask for `cuda`.
    """
    with_gpus = [machine for machine in found if machine.gpus and machine.cpus]
    if settings.device == "cuda" and not with_gpus:
        raise UserError("device is cuda, but no machine has a GPU. Leave it at auto.")
    usable = with_gpus if with_gpus and settings.device != "cpu" else found
    if not (cpus := min(settings.threads, max(machine.cpus for machine in usable))):
        raise UserError("No machine of the cluster offers a CPU. Start a worker.")
    if usable is not with_gpus:
        return {"CPU": cpus}

    def at_once(on: list[Machine]) -> int:
        return min(trials, options.max_concurrent or trials, sum(m.cpus // cpus for m in on))

    per_gpu = math.ceil(at_once(with_gpus) / sum(machine.gpus for machine in with_gpus))
    per_gpu = options.trials_per_gpu or min(per_gpu, MOST_PER_GPU)
    room = sum(min(m.cpus // cpus, m.gpus * per_gpu) for m in with_gpus)
    if settings.device == "auto" and place % at_once(found) >= room:
        return {"CPU": cpus}
    return {"CPU": cpus, "GPU": math.floor(1e4 / per_gpu) / 1e4}


def this_machine() -> Machine:
    """As Ray would count it, without starting Ray."""
    from mrfil_ray.algorithms.ray_private import local_resources

    return Machine(*local_resources())
