"""Short ways to record, train and call the command line."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from mrfil_ray import algorithms
from mrfil_ray.agents.methods import METHODS, resolve
from mrfil_ray.cli.main import main
from mrfil_ray.data import load_demos
from mrfil_ray.data.demonstrations import ROWS
from mrfil_ray.data.record import episodes, gather
from mrfil_ray.envs import EnvRecipe, EnvSpec
from mrfil_ray.nets.actor import Actor
from mrfil_ray.nets.normaliser import Normaliser
from mrfil_ray.policies.load import load_policy
from mrfil_ray.runs.folder import RunFolder
from mrfil_ray.runs.journal import read_rows
from mrfil_ray.runs.stage import measure, stage_for

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
ROPE, DOCK, CHASE = "toy:Tightrope-v0", "toy:Dock-v0", "toy:Chase-v0"
RIG = "toy:Rig-v0"
TINY = {
    "hidden": [32, 32],
    "bc_updates": 20,
    "ensemble_hidden": [16],
    "ensemble_updates": 20,
    "model_hidden": [16],
    "model_updates": 20,
    "mbsr_updates": 10,
    "batch_size": 16,
    "model_horizon": 1,
    "branches": 9,
    "refit_updates": 5,
    "warmup_steps": 60,
    "ppo_epochs": 2,
    "game_updates": 3,
    "min_rollouts": 2,
    "horizon": 4,
    "round_steps": 50,
    "report_every": 50,
}
"""Sizes for tests of behaviour other than learning."""


def tiny(algo="mrfil", **settings):
    fields = METHODS[algo].settings.model_fields
    return {"algo": algo, **{k: v for k, v in TINY.items() if k in fields}, **settings}


def sets(settings):
    return [word for k, v in settings.items() for word in ("--set", f"{k}={json.dumps(v)}")]


def recorded(env, expert, count=4, **args):
    with EnvRecipe(env, args).make() as made:
        return gather(episodes(made, load_policy(expert, made), count, seed=0))


def episodes_through(*visited, actions):
    """Episodes that pass through these observations. `actions` maps observations to actions."""
    given = [{"observations": seen, "actions": actions(seen[:-1])} for seen in visited]
    return load_demos(given, keep_pauses=True).episodes


def spec_for(columns):
    return EnvSpec(np.zeros(columns), np.zeros(columns), -np.ones(1), np.ones(1), {}, None)


def normaliser_for(demos, low=-1, high=1):
    size = demos.actions.shape[1]
    normaliser = Normaliser(demos.observations.shape[1], np.full(size, low), np.full(size, high))
    normaliser.fit(demos)
    return normaliser


def agent_on(kind, demos, low=2, high=6, **settings):
    normaliser, settings = (
        normaliser_for(demos, low, high),
        resolve({"hidden": [32, 32], **settings}),
    )
    actor = Actor(normaliser.obs_size, normaliser.action_size, settings.hidden, 0.0)
    return kind(settings, normaliser, actor, demos)


def pretrain(agent):
    """The metrics of the last phase."""
    return [phase(lambda share: None) for phase in agent.phases().values()][-1]


def config_for(out, algo="mrfil", **settings):
    return getattr(algorithms, METHODS[algo].config)().imitation(algo=algo, out=out, **settings)


def finish(algo):
    try:
        while not algo.train()["done"]:
            pass
    finally:
        algo.stop()
    return summary(algo.folder.path)


def train(out, **settings):
    return finish(config_for(out, **settings).build_algo())


def summary(out):
    return json.loads((Path(out) / "summary.json").read_text())


def mean_return(policy, episodes=20, **given):
    return measure(str(policy), stage_for(str(policy), given), episodes)["mean_return"]


def weights(out):
    arrays = RunFolder(Path(out)).load_checkpoint()
    del arrays["state"]
    return arrays


def stored_rows(out):
    return read_rows(Path(out) / "transitions", RunFolder(Path(out)).plan())


def assert_same_arrays(one, other):
    assert one.keys() == other.keys()
    for name in one:
        np.testing.assert_array_equal(one[name], other[name], err_msg=name)


def assert_same_demos(read, wanted, skip=()):
    for name in set(ROWS) - set(skip):
        np.testing.assert_array_equal(getattr(read, name), getattr(wanted, name), err_msg=name)


def mrfil(capfd, *arguments):
    """Runs the command in this process, and returns its exit status, output and errors."""
    with pytest.raises(SystemExit) as exit:
        main([str(argument) for argument in arguments])
    return exit.value.code, *capfd.readouterr()


def spawn(*arguments, program=("-m", "mrfil_ray"), traced=None, **options):
    calls = "trace=bind,connect,sendto"
    tracer = ["strace", "-f", "--seccomp-bpf", "-s0", "-e", calls, "-o", traced] if traced else []
    if traced and os.geteuid() == 0:  # Sealed in as well, so that a regression reaches nothing.
        tracer = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-", *tracer]
    return subprocess.Popen(
        [*tracer, sys.executable, *program, *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": str(ROOT / "tests")},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        **options,
    )


def run(*arguments, **options):
    process = spawn(*arguments, **options)
    output = process.communicate(timeout=300)[0]
    return process.returncode, output


def addresses(trace):
    """Every IP address that a traced command bound to, connected to or sent to."""
    found = re.findall(r'inet_addr\("(.*?)"\)|inet_pton\(AF_INET6, "(.*?)"', trace.read_text())
    return {(v4 or v6).removeprefix("::ffff:").replace("::1", "127.0.0.1") for v4, v6 in found}


def sample(name):
    if not (SHARED / name).exists():
        pytest.skip(f"{name} is not beside this checkout")
    return SHARED / name
