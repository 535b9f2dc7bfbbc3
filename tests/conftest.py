import subprocess

import pytest
import ray
from helpers import CHASE, DOCK, ROPE, recorded
from local_reward import reward_actors

from mrfil_ray import connect
from mrfil_ray.algorithms.connection import RAY
from mrfil_ray.data.readers import npz
from mrfil_ray.errors import UserError
from mrfil_ray.nets.compute import computing


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes():
    """Each test process starts a Ray of its own. They must not race to write the user's token."""
    subprocess.run([*RAY, "get-auth-token", "--generate"], capture_output=True, check=True)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """`make install` leaves the arms out, as they need an environment of their own."""
    try:
        return (yield)
    except UserError as error:
        if "needs the `arms` extra" not in str(error):
            raise
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def local_ray():
    connect(num_cpus=2)
    with reward_actors(local=True):
        yield
    ray.shutdown()


@pytest.fixture
def real_actor(local_ray):
    """The reward-model actor gets a process of its own, as it does outside tests."""
    with reward_actors(local=False):
        yield


@pytest.fixture(scope="session")
def rope():
    return recorded(ROPE, "toy:walk", wobble=0)


@pytest.fixture(scope="session")
def rope_file(rope, tmp_path_factory):
    npz.write(rope, path := tmp_path_factory.mktemp("demos") / "rope.npz")
    return path


@pytest.fixture(scope="session")
def dock():
    return recorded(DOCK, "toy:dock", 8)


@pytest.fixture(scope="session")
def chase():
    return recorded(CHASE, "toy:chase", 60)


@pytest.fixture
def seeded():
    with computing(0, 1, False):
        yield
