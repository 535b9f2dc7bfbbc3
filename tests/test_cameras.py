"""Learning from a camera: the encoder, the policy file, and what is stored."""

import tarfile
from dataclasses import replace

import gymnasium as gym
import imageio.v3 as iio
import numpy as np
import pytest
import torch
from helpers import config_for, finish, mean_return, mrfil, recorded, stored_rows, tiny, train
from pretend_gpu import pretend_gpu

from mrfil_ray import TrainedPolicy, UserError
from mrfil_ray.data.findings import load_for
from mrfil_ray.data.frames import Frames
from mrfil_ray.data.readers import npz
from mrfil_ray.envs import EnvRecipe
from mrfil_ray.envs.cameras import Encoder
from mrfil_ray.policies.load import OnnxPolicy
from mrfil_ray.runs.plan import prepare
from mrfil_ray.settings import DemoOptions
from mrfil_ray.vision import tracks

TABLE, CAMERA = "toy:Table-v0", "top/camera"
CLONING = {"algo": "bc", "env": TABLE, "bc_updates": 300, "eval_episodes": 0}


@pytest.fixture(scope="module")
def demos():
    return recorded(TABLE, "toy:fetch", 8)


@pytest.fixture(scope="module")
def run(demos, local_ray, tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    given = tiny(env=TABLE, demos=demos, steps=50, eval_episodes=0, bc_updates=100, graphs=False)
    with pretend_gpu() as gpu:
        train(out, **given)
    assert not gpu.problems
    return out


def inputs(path):
    return [(each.name, each.type, each.shape) for each in OnnxPolicy(path).session.get_inputs()]


def test_the_policy_file_takes_the_camera_and_finds_the_thing(run):
    assert inputs(run / "policy.onnx") == [
        ("observation", "tensor(float)", ["batch", 2]),
        (CAMERA, "tensor(uint8)", ["batch", 32, 32, 3]),
    ]
    assert mean_return(run / "bc.onnx") >= 0.9
    policy, seen = TrainedPolicy(run / "bc.onnx"), gym.make(TABLE).reset(seed=0)[0]
    assert policy.act(seen)[1] > 0.7
    with pytest.raises(UserError, match=r"as uint8 of shape \(32, 32, 3\)"):
        policy.act(seen | {CAMERA: seen[CAMERA][:16]})


def test_a_keypoint_follows_the_thing_to_within_a_pixel(run):
    encoder, env = Encoder((run / "encoder.onnx").read_bytes()), gym.make(TABLE).unwrapped
    seen = [(encoder({CAMERA: env.reset(seed=seed)[0][CAMERA]}), env.thing) for seed in range(50)]
    codes, things = map(np.array, zip(*seen, strict=True))
    misses = 32 * codes.reshape(50, -1, 2) - things[:, None]
    assert misses.std(0).max(1).min() < 0.4  # Cells of two pixels alone would give 0.58.


def test_a_patch_is_found_even_in_a_corner_and_is_unsure_beside_a_twin():
    images, thing = torch.zeros(3, 3, 30, 40), torch.tensor([1.0, 0.6, 0.3])
    for image, y, x in [(0, 12, 25), (1, 0, 39), (2, 8, 8), (2, 20, 30)]:
        images[image, :, y, x] = thing
    images = tracks.blurred(images, 1.0, 2)
    template = 0.9 * tracks.patches(images, torch.tensor([0]), torch.tensor([[25, 12]]))
    places, sure = tracks.matched(images, torch.zeros(1, 3, 30, 40), template)
    assert places[0, 0].tolist() == [25, 12]
    assert (places[1, 0] - torch.tensor([39, 0])).abs().max() <= 1
    assert sure[[0, 2], 0].tolist() == [True, False]


def test_a_bare_image_with_its_channels_first_is_enough(tmp_path):
    demos = recorded(TABLE, "toy:fetch", 8, bare=True)
    train(tmp_path, **CLONING, env_args={"bare": True}, demos=demos)
    assert inputs(tmp_path / "policy.onnx") == [
        ("observation", "tensor(uint8)", ["batch", 32, 32, 3])
    ]
    assert mean_return(tmp_path) >= 0.9


def test_each_frame_is_stored_once(run):
    rows = stored_rows(run)
    with tarfile.open(run / "transitions/000000.tar") as film:
        assert len(film.getnames()) == len(rows) + (rows["step"] == 0).sum()
        frame = iio.imread(film.extractfile("00009.after.top%2Fcamera.jpg").read())
    hand = np.argwhere(frame[..., 0] > 200).mean(0)[::-1]
    np.testing.assert_allclose(hand, rows["next_observation"][9, :2], atol=0.5)


def test_a_run_resumes_and_is_reused_with_its_encoder(run, demos, tmp_path):
    given = tiny(env=TABLE, demos=demos, demo_episodes=6, from_runs=[run], bc_updates=100)
    train(tmp_path, **given, steps=0)
    assert (tmp_path / "encoder.onnx").read_bytes() == (run / "encoder.onnx").read_bytes()
    assert mean_return(tmp_path / "last.onnx") >= 0.8
    resumed = config_for(tmp_path, resume=True, steps=10, demos=demos, eval_episodes=1)
    assert finish(resumed.build_algo())["env_steps"] == 10
    with pytest.raises(UserError, match="only under the encoder"):
        prepare(given | {"encoder": "another"})


def matched(demos, change=lambda frames: frames, **args):
    frames = demos.cameras[CAMERA]
    changed = Frames.of(change(np.array(list(frames.read(np.arange(len(frames)))))))
    with EnvRecipe(TABLE, args).make() as env:
        _, fitted, found = load_for(replace(demos, cameras={CAMERA: changed}), env, DemoOptions())
    return fitted, {finding.text: finding.level for finding in found}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda frames: frames[..., ::-1], "red and blue exchanged"),
        (lambda frames: frames[:, ::-1], "upside down"),
        (lambda frames: frames.repeat(2, 1).repeat(2, 2), "is 64 x 64 x 3"),
    ],
)
def test_another_size_or_order_is_converted(demos, change, words):
    fitted, found = matched(demos, change)
    assert [level for text, level in found.items() if words in text] == ["note"]
    own, wanted = (next(each.cameras[CAMERA].read([5])).astype(int) for each in (fitted, demos))
    assert np.abs(own - wanted).mean() < 2


@pytest.mark.parametrize(
    ("given", "complaints"),
    [
        ({}, []),
        ({"shift": 5}, ["another view"]),
        ({"change": lambda frames: frames[:, :20]}, ["proportions"]),
        ({"change": lambda frames: frames[..., :1]}, ["channels cannot"]),
    ],
)
def test_a_view_that_does_not_fit_is_named(demos, given, complaints):
    found = [text for text, level in matched(demos, **given)[1].items() if level != "note"]
    assert len(found) == len(complaints) and all(
        map(str.__contains__, found, complaints, strict=True)
    )


def test_a_missing_camera_stops_and_a_spare_one_is_left_out(demos):
    with pytest.raises(
        UserError, match=f"has the camera {CAMERA}, and the demonstrations have none"
    ):
        prepare(CLONING | {"demos": demos.with_cameras([])})

    def blind():
        return gym.wrappers.FilterObservation(gym.make(TABLE), ["hand"])

    plan, fitted = prepare(CLONING | {"env": blind, "demos": demos})
    assert f"Left out cameras that the environment lacks: {CAMERA}." in str(plan.findings)
    assert fitted.observations.shape[1] == 2


def test_inspect_draws_both_views(demos, tmp_path, capfd):
    npz.write(demos, path := tmp_path / "demos.npz")
    status, *_ = mrfil(
        capfd, "demos", "inspect", path, "--env", TABLE, "--sheet", tmp_path / "a.png"
    )
    green = (iio.imread(tmp_path / "a.png")[..., :3] == (0, 255, 0)).all(2)
    assert not status and all(third.any() for third in np.array_split(green, 3))
