"""One recording in every format, written by that format's own library where it installs."""

import json

import h5py
import minari
import msgpack
import msgpack_numpy
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from gymnasium.spaces import Box, Dict
from helpers import assert_same_demos, sample
from minari.data_collector import EpisodeBuffer
from ray.rllib.env.single_agent_episode import SingleAgentEpisode

from mrfil_ray.data import Demonstrations, load_demos
from mrfil_ray.data.readers import npz

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
WIDTH = 12  # So that obs_10 must sort after obs_2.


def recording(seed, episodes=12):
    rng = np.random.default_rng(seed)
    return [
        {
            "observations": rng.normal(size=(length + 1, WIDTH)).astype(np.float32),
            "actions": rng.normal(size=(length, 2)).astype(np.float32),
            "rewards": rng.integers(5, size=length).astype(np.float32),
            "terminated": bool(rng.integers(2)),
        }
        for length in rng.integers(1, 7, episodes)
    ]


def last(episode, value=True):
    return (np.arange(len(episode["actions"])) == len(episode["actions"]) - 1) & value


def flat(episodes):
    columns = {
        "observations": lambda e: e["observations"][:-1],
        "actions": lambda e: e["actions"],
        "next_observations": lambda e: e["observations"][1:],
        "terminals": lambda e: last(e, e["terminated"]),
        "timeouts": lambda e: last(e, not e["terminated"]),
        "rewards": lambda e: e["rewards"],
    }
    return {name: np.concatenate([of(e) for e in episodes]) for name, of in columns.items()}


def numbers(episodes):
    return np.repeat(np.arange(len(episodes)), [len(e["actions"]) for e in episodes])


def table(episodes, following=True):
    rows, columns = flat(episodes), {"episode": numbers(episodes)}
    names = {"obs": "observations", "action": "actions"}
    for short, name in (names | {"next_obs": "next_observations"} if following else names).items():
        columns |= {f"{short}_{i}": column for i, column in enumerate(rows[name].T)}
    if "success" in episodes[0]:
        columns["success"] = np.concatenate([last(e, e["success"]) for e in episodes])
    return pd.DataFrame(columns | {"reward": rows["rewards"], "terminated": rows["terminals"]})


def own(episodes, folder):
    npz.write(load_demos(episodes, keep_failures=True), folder / "d.npz")
    return folder / "d.npz"


def d4rl(episodes, folder, drop=()):
    with h5py.File(folder / "d.hdf5", "w") as file:
        for name, column in flat(episodes).items():
            if name not in drop:
                file[name] = column[:, None].astype(float) if column.dtype == bool else column
    return folder / "d.hdf5"


def by_minari(kind, split=False):
    def write(episodes, folder):
        def seen(rows):
            return {"b": rows[:, 5:], "a": rows[:, :5]} if split else rows

        buffers = [
            EpisodeBuffer(
                id=i,
                observations=seen(e["observations"]),
                actions=e["actions"],
                rewards=list(e["rewards"]),
                terminations=list(last(e, e["terminated"])),
                truncations=list(last(e, not e["terminated"])),
                infos={"is_success": np.r_[False, last(e, e["success"])]} if "success" in e else {},
            )
            for i, e in enumerate(episodes)
        ]
        space = Dict(a=Box(-9, 9, (5,)), b=Box(-9, 9, (7,))) if split else Box(-9, 9, (WIDTH,))
        minari.create_dataset_from_buffers(
            "toy/demo-v0",
            buffers,
            observation_space=space,
            action_space=Box(-9, 9, (2,)),
            data_format=kind,
        )
        return "toy/demo-v0"

    return write


def robomimic(episodes, folder):
    with h5py.File(folder / "d.hdf5", "w") as file:
        for i, e in enumerate(episodes):
            group = file.create_group(f"data/demo_{i}")
            group["actions"], group["rewards"] = e["actions"], e["rewards"]
            group.attrs.update({key: e[key] for key in e.keys() & {"success"}})
            group["states"] = np.zeros((len(e["actions"]), 3))
            group["dones"] = np.ones(len(e["actions"]))
            group["obs/camera_image"] = np.zeros((len(e["actions"]), 4, 4, 3), np.uint8)
            for key, rows in (("obs", e["observations"][:-1]), ("next_obs", e["observations"][1:])):
                group[f"{key}/arm"], group[f"{key}/object"] = rows[:, :5], rows[:, 5:]
    return folder / "d.hdf5"


def maniskill(episodes, folder):
    with h5py.File(folder / "d.h5", "w") as file:
        for i, e in enumerate(episodes):
            group = file.create_group(f"traj_{i}")
            group.update(obs=e["observations"], actions=e["actions"], rewards=e["rewards"])
            group.update(terminated=last(e, e["terminated"]), truncated=last(e, False))
            group["env_states/actors/cube"] = np.zeros((len(e["observations"]), 13))
            if "success" in e:
                group["success"] = last(e, e["success"])
    return folder / "d.h5"


def stacked(episodes, folder, fill=0.0):
    def padded(rows, length, fill=fill):
        return [*rows, *np.full((length - len(rows), *rows.shape[1:]), fill)]

    arrays = {
        "observations": [padded(e["observations"], 10) for e in episodes],
        "actions": [padded(e["actions"], 9) for e in episodes],
        "rewards": [padded(e["rewards"], 9) for e in episodes],
        "terminals": [padded(last(e, e["terminated"]), 9, False) for e in episodes],
    }
    if "success" in episodes[0]:
        arrays["success"] = [e["success"] for e in episodes]
    np.savez(folder / "d.npz", **arrays)
    return folder / "d.npz"


def imitation_npz(episodes, folder):
    rows = flat(episodes)
    np.savez(
        folder / "d.npz",
        obs=np.concatenate([e["observations"] for e in episodes]),
        acts=rows["actions"],
        rews=rows["rewards"],
        terminal=np.ones(len(episodes), bool),
        indices=np.cumsum([len(e["actions"]) for e in episodes[:-1]]),
        infos=np.array([{}] * len(rows["actions"])),
    )
    return folder / "d.npz"


def imitation_arrow(episodes, folder):
    names = {"obs": "observations", "acts": "actions", "rews": "rewards"}
    rows = pa.table({short: [e[name].tolist() for e in episodes] for short, name in names.items()})
    with pa.ipc.new_stream(folder / "data-00000-of-00001.arrow", rows.schema) as stream:
        stream.write_table(rows, max_chunksize=5)
    (folder / "state.json").write_text("{}")
    return folder


def stable_baselines(episodes, folder):
    rows = flat(episodes)
    starts = np.roll(rows["terminals"] | rows["timeouts"], 1)
    kept = {name: rows[name] for name in ("actions", "rewards")}
    np.savez(folder / "d.npz", obs=rows["observations"], episode_starts=starts, **kept)
    return folder / "d.npz"


def rllib_episodes(episodes, folder):
    """In fragments with a look-back, whose later parts are in another file."""
    files = [[], []]
    for i, e in enumerate(episodes):
        part, cut = SingleAgentEpisode(f"id{i}", observations=[e["observations"][0]]), False
        for t, (action, reward) in enumerate(zip(e["actions"], e["rewards"], strict=True)):
            if t == 2:
                files[0].append(part)
                part, cut = part.cut(len_lookback_buffer=1), True
            end = {"terminated" if e["terminated"] else "truncated": t == len(e["actions"]) - 1}
            info = {"is_success": last(e, e["success"])[t]} if "success" in e else {}
            part.add_env_step(e["observations"][t + 1], action, reward, info, **end)
        files[cut].append(part)
    for i, parts in enumerate(files):
        items = [msgpack.packb(p.get_state(), default=msgpack_numpy.encode) for p in parts]
        (folder / f"run-{i}").mkdir()
        pq.write_table(pa.table({"item": items}), folder / f"run-{i}" / "0.parquet")
    return folder


def rllib_columns(episodes, folder):
    names = {"observations": "obs", "next_observations": "new_obs"}
    names |= {"terminals": "terminateds", "timeouts": "truncateds"}
    columns = {names.get(name, name): list(column) for name, column in flat(episodes).items()}
    frame = pd.DataFrame(columns | {"eps_id": [f"id{n}" for n in numbers(episodes)]})
    frame[:7].to_parquet(folder / "0.parquet")
    frame[7:].to_parquet(folder / "1.parquet")
    return folder


def lerobot(episodes, folder, per_episode):
    rows = flat(episodes)
    frame = pd.DataFrame(
        {
            "observation.state": list(rows["observations"]),
            "action": list(rows["actions"]),
            "next.reward": rows["rewards"],
            "episode_index": numbers(episodes),
            "index": range(len(rows["actions"])),
        }
    )
    if "success" in episodes[0]:
        frame["next.success"] = table(episodes)["success"]
    frame["frame_index"] = frame.groupby("episode_index").cumcount()
    for name in ("meta", "data/chunk-000"):
        (folder / name).mkdir(parents=True)
    (folder / "meta/info.json").write_text(json.dumps({"codebase_version": "v3.0"}))
    pd.DataFrame({"task": ["reach"]}).to_parquet(folder / "meta/tasks.parquet")
    for i, part in frame.groupby("episode_index" if per_episode else frame["episode_index"] // 5):
        part.to_parquet(folder / f"data/chunk-000/file-{i:03d}.parquet")
    return folder


def saved(frame, path):
    frame.to_csv(path) if path.suffix == ".csv" else frame.to_parquet(path)
    return path


def csv_per_episode(episodes, folder):
    for i, part in table(episodes).groupby("episode"):
        part.drop(columns="episode").to_csv(folder / f"take_{i}.csv", index=False)
    (folder / "notes.txt").write_text("Recorded on Tuesday.")
    return folder


def with_closing_rows(episodes, folder):
    frame = table(episodes, following=False)
    ends = [[i, *e["observations"][-1]] for i, e in enumerate(episodes)]
    frame = pd.concat([frame, pd.DataFrame(ends, columns=frame.columns[: WIDTH + 1])])
    return saved(frame.sort_values("episode", kind="stable"), folder / "d.csv")


def shuffled(episodes, folder):
    frame = table(episodes)
    frame["step"] = frame.groupby("episode").cumcount()
    return frame.sort_values(["step", "episode"])


WHOLE, NO_ENDINGS, NO_LAST = (), ("endings",), ("last",)
FORMATS = {
    "own": (own, WHOLE),
    "arrays": (lambda episodes, folder: flat(episodes), WHOLE),
    "list": (lambda episodes, folder: episodes, WHOLE),
    "d4rl": (d4rl, WHOLE),
    "d4rl without timeouts": (lambda e, f: d4rl(e, f, ["timeouts"]), WHOLE),
    "d4rl without next": (lambda e, f: d4rl(e, f, ["next_observations"]), NO_LAST),
    **{f"minari {kind}": (by_minari(kind), WHOLE) for kind in ("hdf5", "arrow", "parquet")},
    **{f"minari {kind} dict": (by_minari(kind, True), WHOLE) for kind in ("hdf5", "arrow")},
    "robomimic": (robomimic, NO_ENDINGS),
    "maniskill": (maniskill, WHOLE),
    "stacked": (stacked, WHOLE),
    "stacked with NaN": (lambda e, f: stacked(e, f, np.nan), WHOLE),
    "imitation npz": (imitation_npz, NO_ENDINGS),
    "imitation arrow": (imitation_arrow, NO_ENDINGS),
    "stable-baselines": (stable_baselines, NO_ENDINGS + NO_LAST),
    "rllib episodes": (rllib_episodes, WHOLE),
    "rllib columns": (rllib_columns, WHOLE),
    "lerobot v2": (lambda e, f: lerobot(e, f, True), NO_ENDINGS + NO_LAST),
    "lerobot v3": (lambda e, f: lerobot(e, f, False), NO_ENDINGS + NO_LAST),
    "csv": (lambda e, f: saved(table(e), f / "d.csv"), WHOLE),
    "csv without next": (lambda e, f: saved(table(e, False), f / "d.csv"), NO_LAST),
    "csv with closing rows": (with_closing_rows, WHOLE),
    "csv per episode": (csv_per_episode, WHOLE),
    "parquet": (lambda e, f: saved(table(e), f / "d.parquet"), WHOLE),
    "dataframe": (lambda episodes, folder: table(episodes).set_index("episode"), WHOLE),
    "interleaved dataframe": (shuffled, WHOLE),
}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("name", FORMATS)
def test_a_recording_reads_back_with_its_episode_boundaries(name, seed, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    (write, loses), episodes = FORMATS[name], recording(seed)
    read = load_demos(write(episodes, tmp_path))
    if "endings" in loses:
        episodes = [e | {"terminated": False} for e in episodes]
    if "last" in loses:
        episodes = [e for e in episodes if len(e["actions"]) > 1]
    returns, whole = [e["rewards"].sum() for e in episodes], episodes
    if "last" in loses:
        episodes = [{k: v if k == "terminated" else v[:-1] for k, v in e.items()} for e in episodes]
    assert_same_demos(read, Demonstrations(**flat(episodes)))
    assert read.returns.tolist() == returns
    npz.write(read, tmp_path / "converted" / "again.npz")
    again = load_demos(tmp_path / "converted" / "again.npz")
    assert_same_demos(again, read)
    assert (again.returns.tolist(), again.layout) == (returns, read.layout)
    for demos in (read, again):
        if "last" in loses:
            np.testing.assert_array_equal(demos.last_actions, [e["actions"][-1] for e in whole])
            wanted = [e["observations"][-2] for e in whole]
            np.testing.assert_array_equal(demos.episodes.last_observations, wanted)
        else:
            assert demos.last_actions is None


NO_OUTCOMES = ("arrays", "d4rl", "imitation", "stable-baselines", "rllib columns")


@pytest.mark.parametrize("name", [name for name in FORMATS if not name.startswith(NO_OUTCOMES)])
def test_failed_episodes_are_left_out_in_every_format(name, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    episodes = [e for e in recording(5) if len(e["actions"]) > 1][:6]
    episodes = [e | {"success": i % 3 > 0} for i, e in enumerate(episodes)]
    source = FORMATS[name][0](episodes, tmp_path)
    read = load_demos(source)
    wanted = [e["observations"][0] for e in episodes if e["success"]]
    np.testing.assert_array_equal(read.observations[read.starts], wanted)
    assert "Left out 2 of 6 episodes that are marked as failed: 0, 3 " in " ".join(read.notes)
    assert load_demos(source, keep_failures=True).outcomes.tolist() == [0, 1, 1, 0, 1, 1]


@pytest.mark.parametrize("write", [rllib_episodes, rllib_columns])
def test_what_rllib_writes_again_is_read_once(write, tmp_path):
    episodes = recording(0, 6)
    for count in (2, 4, 6):
        (tmp_path / f"run-{count}").mkdir()
        write(episodes[:count], tmp_path / f"run-{count}")
    assert_same_demos(load_demos(tmp_path), Demonstrations(**flat(episodes)))


@pytest.mark.parametrize("seed", range(10))
def test_thinning_and_first_episodes_keep_the_endings(seed):
    episodes, k = recording(seed), seed % 4 + 1
    read = load_demos(episodes, demo_episodes=5, keep_one_in=k)
    assert read.lengths.tolist() == [-(-len(e["actions"]) // k) for e in episodes[:5]]
    assert read.terminals[read.ends - 1].tolist() == [e["terminated"] for e in episodes[:5]]
    wanted = [e["observations"][-1] for e in episodes[:5]]
    np.testing.assert_array_equal(read.next_observations[read.ends - 1], wanted)


def test_old_d4rl_files_are_cut_at_the_episode_length():
    rows = {"observations": np.arange(11.0), "terminals": np.arange(11) == 1}
    read = load_demos(rows, episode_length=4)
    assert read.observations[:, 0].tolist() == [0, 2, 3, 4, 6, 7, 8]
    assert (read.lengths.tolist(), read.terminals.sum(), read.has_actions) == ([1, 3, 3], 1, False)


@pytest.mark.parametrize(
    ("name", "facts"),
    [("imitation", (56, 11_200, -189.4)), ("stable-baselines", (100, 19_900, -149.9))],
)
def test_other_tools_samples(name, facts):
    read = load_demos(sample(f"samples/{name}-pendulum.npz"))
    assert (read.timeouts.sum(), len(read), round(read.mean_return, 1)) == facts
    assert not read.terminals.any()
