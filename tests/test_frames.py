"""Cameras, and actions and observations of several parts. Each frame shows its own number."""

import io
import json
import pickle
import tracemalloc
from dataclasses import replace

import h5py
import imageio_ffmpeg
import minari
import numpy as np
import pandas as pd
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, Tuple
from helpers import mrfil
from minari.data_collector import EpisodeBuffer
from PIL import Image

from mrfil_ray.data import Demonstrations, load_demos, values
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


@pytest.mark.parametrize("keys", [("arm", "eye"), ("eye",)])
def test_robomimic_frames_are_held_once(keys, tmp_path, monkeypatch):
    monkeypatch.setattr(values, "MAX_BYTES", 1000)
    with h5py.File(tmp_path / "d.hdf5", "w") as file:
        for i, steps in enumerate(STEPS):
            file[f"data/demo_{i}/actions"] = column(steps[1:])
            for group, own in (("obs", steps[:-1]), ("next_obs", steps[1:])):
                for key in keys:
                    data = film(own) if key == "eye" else column(own)
                    file.create_dataset(
                        f"data/demo_{i}/{group}/{key}", data=data, compression="gzip"
                    )
    assert_filmed(load_demos(tmp_path / "d.hdf5"))
    assert_filmed(load_demos(tmp_path / "d.hdf5", keep_one_in=3), [2, 11, 20, 23])
    assert_filmed(load_demos(tmp_path / "d.hdf5", columns={"observations": ["eye"]}))


@pytest.fixture(params=["hdf5", "arrow", "parquet"])
def by_minari(request, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))

    def write(episodes, observation_space, action_space=None, **options):
        buffers = []
        for i, (episode, steps) in enumerate(zip(episodes, STEPS, strict=True)):
            flags = [False] * (len(steps) - 1)
            ends = {"terminations": flags, "truncations": [*flags[1:], True]}
            buffers.append(EpisodeBuffer(id=i, rewards=[0.0] * len(flags), **episode, **ends))
        minari.create_dataset_from_buffers(
            "toy/eye-v0",
            buffers,
            observation_space=observation_space,
            action_space=action_space or Box(0, 99, (1,)),
            data_format=request.param,
            **options,
        )
        return load_demos("toy/eye-v0")

    return write


@pytest.mark.parametrize(
    ("shape", "jpeg"), [(SHAPE, True), (SHAPE[:2], True), (SHAPE, False), ((3, 32, 48), True)]
)
def test_minari_frames_are_read_raw_or_from_jpeg(by_minari, shape, jpeg):
    source = episodes(lambda steps: film(steps, shape))
    demos = by_minari(source, Box(0, 255, shape, np.uint8), jpeg_encoding=jpeg)
    assert_filmed(demos)
    assert demos.observations.shape == (9, 0)
    assert demos.cameras["observation"].shape == (32, 48, 3 if len(shape) == 3 else 1)


def test_minari_jpegs_of_one_length_are_no_columns(by_minari):
    def observe(steps):
        depth = np.ones((len(steps), 32, 32), np.float32)
        return {"arm": column(steps), "depth": depth, "eye": film([steps[0]] * len(steps))}

    eye, depth = Box(0, 255, SHAPE, np.uint8), Box(0, 1, (32, 32))
    demos = by_minari(episodes(observe), Dict(arm=Box(0, 99, (1,)), depth=depth, eye=eye))
    assert (demos.layout, list(demos.cameras)) == ({"arm": 1}, ["eye"])
    assert shown(demos) == [0, 0, 0, 10, 10, 20, 20, 20, 20]


def test_minari_tuples_have_numbered_parts(by_minari):
    source = episodes(lambda steps: (np.array(steps), film(steps), column(steps)))
    for episode, steps in zip(source, STEPS, strict=True):
        episode["actions"] = (np.array(steps[1:]), np.ones((len(steps) - 1, 2), np.int8))
    seen = Tuple([Discrete(30), Box(0, 255, SHAPE, np.uint8), Box(0, 99, (1,))])
    demos = by_minari(source, seen, Tuple([Discrete(30), MultiBinary(2)]))
    assert_filmed(demos)
    assert (demos.layout, list(demos.cameras)) == ({"0": 1, "2": 1}, ["1"])
    assert (demos.action_layout, demos.actions[1].tolist()) == ({"0": 1, "1": 2}, [2, 1, 1])


def write_video(path, steps):
    path.parent.mkdir(parents=True, exist_ok=True)
    video = imageio_ffmpeg.write_frames(path, SHAPE[1::-1], fps=30, quality=9)
    for frame in (None, *film(steps)):
        video.send(frame)
    video.close()


def png(frame):
    Image.fromarray(frame).save(buffer := io.BytesIO(), "PNG")
    return {"bytes": buffer.getvalue(), "path": None}


def lerobot(folder, kind, state=True):
    key, steps = "observation.images.top", np.concatenate(STEPS)
    rows = pd.DataFrame({"episode_index": steps // 10, "frame_index": steps % 10})
    rows["action"] = list(column(steps) + 1)
    features = {key: {"dtype": "image" if kind == "images" else "video", "shape": SHAPE}}
    if state:
        rows["observation.state"] = list(column(steps))
        features["observation.state"] = {"dtype": "float32", "names": ["elbow"]}
    info = {"fps": 30, "chunks_size": 2, "features": features}
    for name in ("data/chunk-000", "meta/episodes/chunk-000"):
        (folder / name).mkdir(parents=True)
    if kind == "images":
        rows[key] = [png(frame) for frame in film(steps)]
    elif kind == "v2":
        info["video_path"] = (
            "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"
        )
        for i, own in enumerate(STEPS):
            write_video(folder / f"videos/chunk-00{i // 2}/{key}/episode_00000{i}.mp4", own)
    else:
        info["video_path"] = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
        for i, own in enumerate([STEPS[0] + STEPS[1], STEPS[2]]):
            write_video(folder / f"videos/{key}/chunk-000/file-00{i}.mp4", own)
        places = {"chunk_index": 0, "file_index": [0, 0, 1], "from_timestamp": [0, 4 / 30, 0]}
        places = pd.DataFrame(places).add_prefix(f"videos/{key}/").assign(episode_index=range(3))
        places.to_parquet(folder / "meta/episodes/chunk-000/file-000.parquet")
    (folder / "meta/info.json").write_text(json.dumps(info))
    for i, part in enumerate([rows[:7], rows[7:]]):
        part.to_parquet(folder / f"data/chunk-000/file-00{i}.parquet", row_group_size=2)
    return folder


@pytest.mark.parametrize(("kind", "state"), [("v2", True), ("v3", False), ("images", True)])
def test_lerobot_frames_come_from_videos_or_the_table(kind, state, tmp_path):
    demos = load_demos(lerobot(tmp_path, kind, state))
    assert_filmed(demos)
    assert (list(demos.cameras), demos.observations.shape) == (["pixels/top"], (9, state))
    assert shown(demos, "last_frames") == [3, 12, 24]
    read = demos.cameras["pixels/top"].read(np.array([5, 6, 8, 11]))
    assert [round(frame.mean() / 8) - 1 for frame in read] == [11, 12, 21, 24]


@pytest.mark.parametrize(
    ("chosen", "columns", "cameras"),
    [
        ("elbow", 1, 0),
        ("observation.state", 1, 0),
        ("pixels/top", 0, 1),
        ("elbow,observation.images.top", 1, 1),
        ("observation.state,observation.images.top", 1, 1),
    ],
)
def test_columns_pick_lerobots_cameras(chosen, columns, cameras, tmp_path):
    demos = load_demos(lerobot(tmp_path, "images"), columns={"observations": chosen.split(",")})
    assert (demos.observations.shape[1], len(demos.cameras)) == (columns, cameras)


def test_a_bad_video_matters_only_when_it_is_read(tmp_path):
    missing, damaged, short = sorted(lerobot(tmp_path, "v2").rglob("*.mp4"))
    missing.unlink()
    damaged.write_bytes(damaged.read_bytes()[:500])
    write_video(short, STEPS[2][:3])
    frames = load_demos(tmp_path).cameras["pixels/top"]
    for number, message in ((0, "0.mp4: .* missing"), (4, "1.mp4: .* damaged"), (11, "fewer")):
        with pytest.raises(UserError, match=message):
            list(frames.read(np.array([number])))
