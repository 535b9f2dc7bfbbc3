"""Cameras, and actions and observations of several parts. Each frame shows its own number."""

import json
import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from helpers import mrfil

from mrfil_ray.data import Demonstrations, load_demos
from mrfil_ray.data.frames import Frames
from mrfil_ray.data.readers import npz, npz_frames
from mrfil_ray.errors import UserError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SHAPE = (32, 48, 3)
STEPS = [[0, 1, 2, 3], [10, 11, 12], [20, 21, 22, 23, 24]]
"""What each episode's observations show."""
SEEN = [step for steps in STEPS for step in steps[:-1]]


def film(steps, shape=SHAPE):
    """Brightness in steps of 8, which lossy formats keep."""
    return np.stack([np.full(shape, 8 * step + 8, np.uint8) for step in steps])


def shown(demos, field="frames", camera=0):
    frames = list(demos.cameras.values())[camera]
    read = list(frames.read(np.arange(len(frames))))
    assert all(frame.shape == frames.shape and frame.dtype == np.uint8 for frame in read)
    return [round(read[i].mean() / 8) - 1 for i in getattr(demos, field)[:, camera]]


def column(steps):
    return np.float32(steps)[:, None]


def episodes(observe=lambda steps: {"arm": column(steps), "eye": {"left": film(steps)}}):
    return [{"observations": observe(steps), "actions": column(steps[:-1]) + 1} for steps in STEPS]


def assert_filmed(demos, seen=SEEN, held=None):
    """Each row has its own frames, and no frame is held twice or for nothing."""
    following = [step + 1 for step in seen]
    assert demos.actions[:, 0].tolist() == following
    demos = replace(demos, cameras=pickle.loads(pickle.dumps(demos.cameras)))
    for camera, frames in enumerate(demos.cameras.values()):
        assert shown(demos, "frames", camera) == seen
        assert shown(demos, "next_frames", camera) == following
        assert len(frames) == (held or len({*seen, *following}))
    assert demos.cameras


def rows(observe):
    """Flat arrays that hold most frames twice."""
    return {
        "observations": observe(SEEN),
        "next_observations": observe([step + 1 for step in SEEN]),
        "actions": column(SEEN) + 1,
    }


def test_cameras_stand_beside_the_vectors_and_leave_their_digest():
    demos = load_demos(episodes())
    assert_filmed(demos)
    assert (list(demos.cameras), demos.cameras["eye/left"].shape) == (["eye/left"], SHAPE)
    assert (demos.layout, demos.observation_names) == ({"arm": 1}, ("arm",))
    plain = load_demos(episodes(column))
    assert (plain.digest, plain.cameras, plain.frames) == (demos.digest, {}, None)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed, None])
@pytest.mark.parametrize("order", "CF")
def test_bare_frames_show_where_episodes_end(save, order, tmp_path):
    source = rows(lambda steps: np.array(film(steps), order=order))
    if save:
        save(tmp_path / "d.npz", **source)
    demos = load_demos(tmp_path / "d.npz" if save else source)
    assert_filmed(demos)
    assert (list(demos.cameras), demos.observations.shape) == (["observation"], (9, 0))
    assert (demos.lengths.tolist(), demos.consecutive) == ([3, 2, 4], True)


@pytest.mark.parametrize("stored", [lambda f: f, lambda f: f.transpose(0, 3, 1, 2), None])
def test_frames_are_read_as_height_width_and_channels(stored):
    frames = np.random.default_rng(0).integers(256, size=(4, 9, 12, 3 if stored else 1), dtype="u1")
    given = stored(frames) if stored else frames[..., 0]
    (camera,) = load_demos({"observations": given, "done": np.zeros(4)}).cameras.values()
    np.testing.assert_array_equal(list(camera.read(np.array([1, 1, 3]))), frames[[1, 1, 3]])
    with pytest.raises(IndexError, match="must ascend"):
        list(camera.read(np.array([2, 1])))


def test_stacked_bytes_are_no_grey_frames():
    seen = np.random.default_rng(0).integers(1, 256, size=(3, 21, 16), dtype="u1")
    demos = load_demos({"observations": seen, "actions": np.ones((3, 20, 1))})
    assert (demos.observations.shape, demos.cameras) == ((60, 16), {})


def test_frames_follow_their_rows_through_sorting_gaps_and_restarts():
    steps = np.array([0, 2, 1, 3, 4, 6, 7, 8, 10, 11, 12])
    demos = load_demos({"obs": film(steps), "actions": steps + 1, "step": steps % 10})
    assert_filmed(demos, [0, 1, 2, 3, 6, 7, 10, 11])
    assert (shown(demos, "last_frames"), demos.last_rows.tolist()) == ([4, 8, 12], [3, 5, 7])
    assert shown(demos.first(1), "last_frames") == [4, 8]


def test_frames_are_carried_through_selections():
    demos = load_demos(episodes(film))
    assert_filmed(demos.first(2), SEEN[:5])
    assert_filmed(demos.thinned(3), [2, 11, 20, 23])
    assert_filmed(Demonstrations.join([demos.first(1), demos.thinned(5)]), [0, 1, 2, 2, 11, 23], 10)
    marked = [e | {"success": i != 1} for i, e in enumerate(episodes(film))]
    assert_filmed(load_demos(marked), SEEN[:3] + SEEN[5:])


@pytest.mark.parametrize("one_in", [1, 2])
def test_our_file_keeps_every_bit_of_the_frames(one_in, tmp_path, monkeypatch):
    monkeypatch.setattr(npz_frames, "MEMBER_BYTES", 1)
    noise = np.random.default_rng(0).integers(256, size=(14, *SHAPE), dtype="u1")
    demos = load_demos([{"obs": noise, "actions": np.arange(14)}], keep_one_in=one_in)
    npz.write(demos, tmp_path / "d.npz")
    again = load_demos(tmp_path / "d.npz")
    np.testing.assert_array_equal(list(again.cameras["observation"].read(np.arange(14))), noise)
    for name in ("frames", "next_frames", "last_frames"):
        np.testing.assert_array_equal(getattr(again, name), getattr(demos, name))
    assert again.step_numbers().tolist() == list(range(0, 13, one_in))


def test_columns_pick_cameras(tmp_path):
    source = episodes(lambda s: {"arm": column(s), "a": film(s), "b": film(s, (8, 8, 1))})
    npz.write(load_demos(source), tmp_path / "d.npz")
    for given in (source, tmp_path / "d.npz"):
        demos = load_demos(given, columns={"observations": ["b"]})
        assert_filmed(demos)
        assert (list(demos.cameras), demos.observations.shape) == (["b"], (9, 0))
        assert load_demos(given, columns={"observations": ["arm"]}).frames is None


def test_takes_that_differ_in_one_frame_are_no_copies(tmp_path):
    take = episodes()[:1]
    npz.write(load_demos(take), tmp_path / "a.npz")
    npz.write(load_demos(take, keep_one_in=2), tmp_path / "b.npz")
    take[0]["observations"]["eye"]["left"][1] = film([7])[0]
    npz.write(load_demos(take), tmp_path / "c.npz")
    assert shown(load_demos(tmp_path)) == [0, 1, 2, 0, 7, 2]


@pytest.mark.parametrize(
    ("frames", "note"),
    [(film([1, 2]), "lacks a frame for each"), (film(STEPS[1], (8, 8, 3)), "in another size")],
)
def test_an_uneven_camera_is_left_out(frames, note):
    source = episodes()
    source[1]["observations"]["eye"]["left"] = frames
    demos = load_demos(source)
    assert (len(demos), demos.cameras) == (9, {}) and note in " ".join(demos.notes)


@pytest.mark.parametrize("shape", [SHAPE, SHAPE[:2]])
def test_other_images_are_skipped_unless_they_are_all_there_is(shape):
    demos = load_demos(episodes(lambda s: {"arm": column(s), "depth": film(s, shape) / 255}))
    assert demos.layout == {"arm": 1} and "Ignored observations/depth." in " ".join(demos.notes)
    with pytest.raises(UserError, match=r"observations/depth has the shape .* uint8"):
        load_demos(episodes(lambda s: {"depth": film(s, shape) / 255}))


def test_frames_are_streamed(tmp_path):
    frames = np.broadcast_to(np.uint8(7), (400, 128, 128, 3))
    tracemalloc.start()
    npz.write(load_demos([{"observations": frames}]), tmp_path / "d.npz")
    camera = load_demos(tmp_path / "d.npz").cameras["observation"]
    assert sum(int(frame[0, 0, 0]) for frame in camera.read(np.arange(400))) == 2800
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert max(peak, (tmp_path / "d.npz").stat().st_size) < frames.size / 10


def test_a_frame_has_a_limit():
    frames = Frames.of(np.broadcast_to(np.uint8(0), (2, 5000, 5000, 3)))
    with pytest.raises(UserError, match="5000 x 5000 x 3 is over the limit of 64 MiB"):
        next(frames.read(np.array([0])))


def test_inspect_lists_cameras_that_convert_kept(tmp_path, capfd):
    np.savez(tmp_path / "d.npz", **rows(film))
    mrfil(capfd, "demos", "convert", tmp_path / "d.npz", tmp_path / "e.npz")
    assert (
        "observation: 32 x 48 x 3, 12 frames"
        in mrfil(capfd, "demos", "inspect", tmp_path / "e.npz")[1]
    )
    facts = json.loads(mrfil(capfd, "demos", "inspect", tmp_path / "e.npz", "--json")[1])
    assert facts["cameras"] == {"observation": {"shape": [32, 48, 3], "frames": 12}}


def test_parts_of_actions_and_observations_are_joined(tmp_path):
    steps = np.arange(6)
    actions = {"move": np.c_[steps, -steps][:5], "grip": steps[:5] > 0}
    demos = load_demos(
        [{"observations": (steps, steps + 10), "actions": actions, "rewards": np.ones(5)}]
    )
    npz.write(demos, tmp_path / "d.npz")
    for read in (demos, load_demos(tmp_path / "d.npz")):
        assert (read.layout, read.action_layout) == ({"0": 1, "1": 1}, {"move": 2, "grip": 1})
        assert (read.observations[2].tolist(), read.actions[2].tolist()) == ([2, 12], [2, -2, 1])
    picked = load_demos(tmp_path / "d.npz", columns={"actions": ["grip"]})
    assert (picked.action_layout, picked.actions[:2].tolist()) == ({"grip": 1}, [[0], [1]])


def test_a_tuple_of_rows_has_no_parts():
    demos = load_demos([{"observations": tuple(np.ones((6, 2))), "actions": np.arange(5)}])
    assert (demos.observations.shape, demos.layout, demos.action_layout) == ((5, 2), {}, {})
