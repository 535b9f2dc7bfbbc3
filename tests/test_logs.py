"""Logs as loggers write them: clocks, repeats, gaps, holes, keys, copies and outcomes."""

import json

import gymnasium
import h5py
import numpy as np
import pandas as pd
import pytest
from helpers import assert_same_demos, mrfil

from mrfil_ray.data import load_demos
from mrfil_ray.data.readers import npz
from mrfil_ray.errors import UserError

PERIOD = 0.05
START = pd.Timestamp("2026-03-01 23:59:50")


def takes(count=4, length=40, seed=0):
    """Smooth motions, where obs_2 and the action name the row: 1000 times episode, plus step."""
    rng = np.random.default_rng(seed)
    episode, step = np.repeat(range(count), length), np.tile(range(length), count)
    phase = rng.uniform(0, 6, count)[episode] + 0.05 * step
    code = 1000.0 * episode + step
    columns = {
        "obs_0": np.sin(phase),
        "obs_1": np.cos(phase),
        "obs_2": code,
        "action_0": code + 0.5,
    }
    return pd.DataFrame({"episode": episode} | columns).round(5)


def steps(frame):
    return frame["obs_2"] % 1000


def timed(frame, pause=0):
    """With a clock that restarts or, given a pause between episodes, runs on."""
    return frame.assign(time=PERIOD * steps(frame) + pause * frame["episode"])


def csv(frame, folder, name="log.csv"):
    frame.to_csv(folder / name, index=False)
    return folder / name


def said(demos):
    return " ".join(demos.notes)


def assert_true_steps(demos):
    code = demos.observations[:, 2]
    np.testing.assert_array_equal(demos.next_observations[:, 2], code + 1)
    np.testing.assert_array_equal(demos.actions[:, 0], code + 0.5)
    assert len(set(code)) == len(code)
    assert (np.diff(code)[demos.episodes.follows()] == 1).all()
    assert (np.diff(code // 1000)[np.diff(demos.episodes.episode) == 0] == 0).all()
    if demos.last_actions is not None:
        np.testing.assert_array_equal(demos.last_actions[:, 0], demos.last_observations[:, 2] + 0.5)


CLEAN = load_demos(takes())


def dates(seconds):
    return START + pd.to_timedelta(seconds.round(4), "s")


CLOCKS = {
    "time": lambda s: s,
    "t [ms]": lambda s: (1000 * s).round(),
    "Time (s)": lambda s: s,
    "timestamp": lambda s: 1.8e9 + s,
    "stamp_ns": lambda s: 18 * 10**17 + (1e9 * s).astype(int),
    "datetime": lambda s: dates(s).dt.strftime("%Y-%m-%dT%H:%M:%S.%f+01:00"),
    "recorded": dates,
    "clock": lambda s: dates(s + 3600).dt.strftime("%d.%m.%Y %H:%M:%S,%f"),
}


def write(frame, kind, folder):
    if kind == "frame":
        return frame
    if kind == "csv":
        return csv(frame, folder)
    if kind == "parquet":
        frame.to_parquet(folder / "log.parquet")
        return folder / "log.parquet"
    arrays = {name: np.array(column.tolist()) for name, column in frame.items()}
    arrays = {k: frame[k].to_numpy() if v.dtype == object else v for k, v in arrays.items()}
    arrays["observations"] = np.stack([arrays.pop(f"obs_{i}") for i in range(3)], 1)
    if kind == "npz":
        np.savez(folder / "log.npz", **arrays)
        return folder / "log.npz"
    with h5py.File(folder / "log.h5", "w") as file:
        for name, values in arrays.items():
            text = values.dtype.kind in "UM"
            file[name] = values.astype(str).astype(bytes) if text else values
    return folder / "log.h5"


KINDS = ("frame", "csv", "parquet", "npz", "hdf5")


@pytest.mark.parametrize("seed", range(100))
def test_no_mix_of_loggers_habits_makes_a_false_transition(seed, tmp_path):
    rng = np.random.default_rng(seed)

    def habit(chance=0.4):
        return rng.random() < chance

    def some(count):
        return rng.choice(len(frame) - 1, count, replace=False)

    frame, name = takes(seed=seed), rng.choice(list(CLOCKS))
    named, runs_on = habit(0.7), habit()
    seconds = timed(frame, 30 * runs_on)["time"] + habit() * rng.uniform(
        0, 0.2 * PERIOD, len(frame)
    )
    frame[name] = CLOCKS[name](seconds)
    if habit():
        frame["T"] = rng.normal(21, 0.2, len(frame)).round(2)
    if habit(0.2):
        frame["step"] = steps(frame).astype(int)
    if habit():  # Two sessions that both count from 0.
        frame["episode"] %= 2
    if not named:
        frame["done"] = (steps(frame) == 39) & runs_on
        del frame["episode"]
    whole = frame["obs_2"]
    if habit():  # Lost frames.
        frame = frame.drop(index=np.unique([*some(3), *(some(1) + np.arange(6))]), errors="ignore")
        frame = frame.reset_index(drop=True)
    rows = np.arange(len(frame))
    if habit():  # Rows that arrive late.
        for i in some(6):
            rows[[i, i + 1]] = rows[[i + 1, i]]
    if habit():  # Rows that are written twice.
        rows = np.repeat(rows, 1 + (rng.random(len(rows)) < 0.1))
    frame = frame.iloc[rows[::-1] if habit(0.3) else rows].reset_index(drop=True)
    if habit():
        frame.loc[some(1), rng.choice(["obs_0", "action_0"])] = np.nan
    source = write(frame, kind := rng.choice(KINDS), tmp_path)
    if kind == "csv" and habit():
        source.write_text(source.read_text()[: -rng.integers(30, 36)])

    demos = load_demos(source)
    code = demos.observations[:, 2]
    np.testing.assert_array_equal(demos.next_observations[:, 2], code + 1)
    if named or not runs_on or frame["done"].sum() >= 4:
        assert_true_steps(demos)
    there = set(frame["obs_2"])
    assert len(demos) >= sum(c in there and c + 1 in there for c in whole) - 8


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", CLOCKS)
def test_time_orders_rows_drops_repeats_and_shows_gaps(name, kind, tmp_path):
    frame = takes().assign(**{name: CLOCKS[name](timed(takes())["time"])})
    rows = [0, 1, 1, 3, 2, *range(4, 10), *range(25, 160)]
    demos = load_demos(write(frame.iloc[rows], kind, tmp_path))
    assert demos.lengths.tolist() == [23, 39, 39, 39]
    assert demos.time[:23].tolist() == [*range(9), *range(25, 39)]
    assert demos.last_actions[:2, 0].tolist() == [9.5, 39.5]
    assert_true_steps(demos)
    for told in (f"{name} as time" * (name != "time"), "spans: 1 ", "repeated rows: 1 ", "order"):
        assert told in said(demos)
    npz.write(demos, tmp_path / "again.npz")
    assert load_demos(tmp_path / "again.npz").time.tolist() == demos.time.tolist()


NOISE = np.random.default_rng(0).normal(size=160)
RAMP = np.arange(160)
SAME = {
    "a temperature": takes().assign(**{"T (°C)": 21 + NOISE / 5}),
    "a temperature without a unit": takes().assign(T=(21 + NOISE / 5).round(2)),
    "a motor that warms up": takes().assign(T=(21 + RAMP / 100).round(1)),
    "a room that cools down": takes().assign(t=(21 - RAMP / 100).round(1)),
    "a motor that cools down": takes().assign(T=80 - RAMP / 10),
    "a time that each step took": takes().assign(time=np.abs(NOISE)),
    "the same in whole milliseconds": takes().assign(time=(3 + NOISE).round()),
    "a clock in whole seconds": takes().assign(time=RAMP // 20),
    "a simulation's wall clock": takes().assign(step=RAMP % 40, time=np.exp(NOISE).cumsum()),
    "a row that was stamped late": takes().assign(time=RAMP + 0.7 * (RAMP == 9)),
    "newest first": takes().assign(time=CLOCKS["datetime"](timed(takes(), 60)["time"]))[::-1],
    "a date for an index": takes().set_index(pd.DatetimeIndex(dates(timed(takes(), 9).time)))[::-1],
    "shuffled": timed(takes()).assign(k=NOISE).sort_values(["episode", "k"]),
    "each row twice": timed(takes()).iloc[RAMP.repeat(2)],
    "the whole log twice": pd.concat([timed(takes())] * 2),
    "a buffer sent again": timed(takes()).iloc[[*range(20), *range(12, 160)]],
    "two sessions": timed(takes()).eval("episode = episode % 2"),
    "two sessions on one clock": timed(takes(), 60).eval("episode = episode % 2"),
    "four sessions of one episode": timed(takes()).assign(episode=0),
    "swaps without episodes": timed(takes()).iloc[RAMP ^ (RAMP % 10 < 2)].drop(columns="episode"),
    "takes": takes().rename(columns={"episode": "take"}),
    "units": takes().rename(
        columns={"obs_2": "obs_2 [rad]", "obs_1": "obs[1]", "obs_0": "obs_0_m"}
    ),
}


@pytest.mark.parametrize("name", SAME)
def test_a_log_gives_the_clean_result(name):
    assert_same_demos(load_demos(SAME[name]), CLEAN)


def test_episodes_that_are_alike_are_no_repeats():
    one = timed(takes(1)).drop(columns="episode")
    assert load_demos(pd.concat([one] * 3)).lengths.tolist() == [39] * 3


def test_logs_that_were_merged_by_time_are_refused():
    merged = timed(takes(2)).drop(columns="episode").sort_values("time", kind="stable")
    with pytest.raises(UserError, match="same 'time', so several logs seem to be mixed"):
        load_demos(merged)


def test_a_clock_can_be_chosen_or_ignored():
    frame = takes().assign(tick=RAMP + 5 * (RAMP > 9), time=RAMP + 5 * (RAMP % 40 > 19))
    lengths = [len(load_demos(frame, columns=c)) for c in ({}, {"time": "tick"}, {"time": ""})]
    assert lengths == [152, 155, 156]


@pytest.mark.parametrize(
    ("column", "row", "lost"),
    [("obs_1", 9, [8, 9]), ("action_0", 9, [9]), ("time", 9, [8, 9]), ("episode", 40, [1000])],
)
def test_an_empty_cell_costs_its_rows(column, row, lost, tmp_path):
    frame = timed(takes()) if column == "time" else takes()
    frame[column] = frame[column].mask(RAMP == row)  # noqa: SIM300
    demos = load_demos(csv(frame, tmp_path))
    assert sorted(set(CLEAN.observations[:, 2]) - set(demos.observations[:, 2])) == lost
    assert f"first: line {row + 2}" in said(demos) and len(demos.ends) == 4
    assert_true_steps(demos)


@pytest.mark.parametrize("marked", ["episode", "done", "unmarked"])
def test_first_rows_without_an_action_begin_episodes(marked):
    frame = takes().assign(done=RAMP % 40 == 39, action_0=takes()["action_0"].mask(RAMP % 40 == 0))
    demos = load_demos(frame.drop(columns={"episode", "done"} - {marked}))
    assert demos.lengths.tolist() == [38] * 4
    assert_true_steps(demos)


@pytest.mark.parametrize("cut", [2, 4, 9, 20, 30])
def test_a_cut_last_line_costs_that_row_and_no_outcome(cut, tmp_path):
    frame = takes().assign(success=RAMP % 40 == 39)[["success", *takes()]]
    (tmp_path / "log.csv").write_text(frame.to_csv(index=False, float_format="%.5f")[:-cut])
    demos = load_demos(tmp_path / "log.csv")
    assert (demos.lengths.tolist(), demos.outcomes.tolist()) == ([39, 39, 39, 38], [1, 1, 1, -1])
    assert "cut short: 1 (first: line 161)" in said(demos)
    assert_true_steps(demos)


@pytest.mark.parametrize("between", ["header", "empty line"])
def test_appended_logs_are_parted(between, tmp_path):
    parts = [part.drop(columns="episode") for _, part in takes().groupby("episode")]
    texts = [p.to_csv(index=False, header=between == "header" or p is parts[0]) for p in parts]
    (tmp_path / "log.csv").write_text(("" if between == "header" else "\n").join(texts) + "# end")
    assert_same_demos(load_demos(tmp_path / "log.csv"), CLEAN)


def arrays():
    frame = takes()
    return {"observations": frame.filter(like="obs").values, "actions": frame[["action_0"]].values}


@pytest.mark.parametrize("marked_at", [0, 38, 39])
def test_ends_that_are_a_row_off_are_read_at_the_reset(marked_at):
    demos = load_demos(arrays() | {"timeouts": marked_at == RAMP % 40})
    assert_same_demos(demos, CLEAN)
    assert ("marked a row" in said(demos)) == (marked_at != 39)


def test_a_reset_is_no_next_observation():
    rows = arrays() | {"timeouts": RAMP % 40 == 39}
    demos = load_demos(rows | {"next_observations": np.roll(rows["observations"], -1, 0)})
    assert demos.lengths.tolist()[:3] == [39] * 3
    assert demos.last_actions[:3, 0].tolist() == [39.5, 1039.5, 2039.5]


def test_zeros_beside_last_observations_are_no_actions():
    frame = takes().assign(action_0=takes()["action_0"].mask(RAMP % 40 == 39, 0))
    assert load_demos(frame).last_actions is None


@pytest.mark.parametrize("axes", [(0, 1, 2), (1, 0, 2)])
def test_stacked_arrays_are_read_along_time(axes):
    stacked = {k: v.reshape(4, 40, -1).transpose(axes) for k, v in arrays().items()}
    assert_same_demos(load_demos(stacked), CLEAN)


@pytest.mark.parametrize("told", ["lengths", "mask", "nothing"])
def test_a_repeated_last_row_is_padding(told):
    lengths = np.array([40, 30, 39, 12])
    rows = 40 * np.arange(4)[:, None] + np.minimum(np.arange(40), lengths[:, None] - 1)
    more = {"lengths": lengths, "mask": np.arange(40) < lengths[:, None], "nothing": None}
    demos = load_demos({k: v[rows] for k, v in arrays().items()} | {told: more[told]})
    assert demos.lengths.tolist() == [39, 29, 38, 11] and "padding: 39 " in said(demos)
    assert_true_steps(demos)


def test_matrix_observations_are_not_taken_for_stacked_episodes():
    rows = {"observations": np.ones((30, 3, 2)), "actions": np.ones((30, 3))}
    assert load_demos(rows, episode_length=10).observations.shape == (27, 6)


@pytest.fixture
def keyed(tmp_path):
    with h5py.File(tmp_path / "keyed.hdf5", "w") as file:
        for i in range(3):
            group = file.create_group(f"data/demo_{i}")
            group["actions"], group["gripper"] = np.ones((4, 1)), np.ones(4)
            for name, later in (("obs", 0), ("next_obs", 10)):
                keys = group.create_group(name, track_order=True)
                keys["tool"], keys["goal"] = np.full((4, 2), 1 + later), np.full(4, 2 + later)
                keys["camera"] = np.zeros((4, 2, 2, 3), np.uint8)
        file["calibration2/offset"] = np.zeros(3)
        file["mask/train"] = [b"demo_0", b"demo_2"]
    return tmp_path / "keyed.hdf5"


def test_keys_are_joined_in_the_files_order_and_all_are_mentioned(keyed):
    demos = load_demos(keyed)
    assert (demos.observations[0].tolist(), demos.layout) == ([1, 1, 2], {"tool": 2, "goal": 1})
    assert demos.observation_names == ("tool[0]", "tool[1]", "goal")
    assert "Read obs/tool, obs/goal as observations" in said(demos)
    assert "obs/camera as cameras" in said(demos)
    assert "Ignored calibration2, gripper." in said(demos)


def test_columns_pick_keys_in_the_file_and_in_its_copy(keyed, tmp_path):
    npz.write(load_demos(keyed), tmp_path / "copy.npz")
    for path in (keyed, tmp_path / "copy.npz"):
        demos = load_demos(path, columns={"observations": "goal,tool"})
        assert demos.observations[0].tolist() == [2, 1, 1]
        assert demos.next_observations[0].tolist() == [12, 11, 11]
        with pytest.raises(UserError, match="'gaol' is nowhere"):
            load_demos(path, columns={"observations": "gaol"})
    assert load_demos(keyed, columns={"actions": "actions,gripper"}).actions.shape[1] == 2


def test_next_observations_follow_a_choice_of_columns():
    frame = pd.DataFrame({"obs_0": [1], "obs_1": [2], "next_obs_0": [3], "next_obs_1": [4]})
    demos = load_demos(frame, columns={"observations": "obs_1,obs_0"})
    assert demos.next_observations.tolist() == [[4, 3]]


@pytest.mark.parametrize("group", ["", "episodes/{}/", "run{}/"])
def test_hdf5_files_of_ones_own_design(group, tmp_path):
    for i, take in takes().groupby("episode"):
        with h5py.File(tmp_path / f"{0 if group else i}.h5", "a") as file:
            own = file.require_group(group.format(i) or "/")
            own["joints"], own["command"] = take.filter(like="obs").values, take["action_0"].values
            own["camera1/pose"] = np.zeros(7)
            own.attrs["success"] = "false" if i == 1 else "true"
    columns = {"observations": "joints", "actions": "command"}
    demos = load_demos(tmp_path, columns=columns, episode_length=50)
    assert demos.observations[demos.starts, 2].tolist() == [0, 2000, 3000]
    assert "Ignored camera1/pose." in said(demos)


def test_a_mask_picks_episodes(keyed):
    assert len(load_demos(keyed, mask="train").ends) == 2
    with pytest.raises(UserError, match=r"no mask 'valid'\. Its masks: train"):
        load_demos(keyed, mask="valid")
    with pytest.raises(UserError, match="HDF5"):
        load_demos(takes(), mask="train")


def test_lerobots_two_states_its_names_and_its_clock(tmp_path):
    frame = timed(takes()).drop(index=range(10, 15))
    frame = pd.DataFrame(
        {
            "observation.environment_state": list(frame[["obs_2"]].values),
            "observation.state": list(frame[["obs_0", "obs_1"]].values),
            "observation.effort": 0.0,
            "action": list(frame[["action_0"]].values),
            "timestamp": frame["time"].astype(np.float32),
            "frame_index": frame.groupby("episode").cumcount(),
            "episode_index": frame["episode"],
            "next.success": False,
        }
    )
    for name in ("meta", "data"):
        (tmp_path / name).mkdir()
    features = {"observation.state": {"names": {"motors": ["pan", "lift"]}}}
    (tmp_path / "meta/info.json").write_text(json.dumps({"features": features}))
    frame.to_parquet(tmp_path / "data/0.parquet", index=False)
    demos = load_demos(tmp_path)
    assert_true_steps(demos)
    assert (len(demos), demos.outcomes) == (150, None)
    assert demos.layout == {"agent_pos": 2, "environment_state": 1}
    assert demos.observation_names == ("pan", "lift", "environment_state")
    assert "Ignored observation.effort." in said(demos) and "never set" in said(demos)
    lift = load_demos(tmp_path, columns={"observations": "lift"}).observations
    np.testing.assert_array_equal(lift, demos.observations[:, 1:2])


@pytest.mark.parametrize("part", [{}, {"keep_one_in": 3}, {"demo_episodes": 2}])
def test_takes_beside_their_converted_copy_are_read_once(part, tmp_path):
    columns = {"observations": "x,obs_1,obs_2", "episode": "number"}
    for i, take in takes().groupby("episode"):
        csv(take.rename(columns={"obs_0": "x", "episode": "number"}), tmp_path, f"take_{i}.csv")
    csv(pd.read_csv(tmp_path / "take_0.csv")[:1], tmp_path, "take_9.csv")
    npz.write(load_demos(tmp_path, columns=columns, **part), tmp_path / "all.npz")
    demos = load_demos(tmp_path, columns=columns)
    assert_same_demos(demos, CLEAN)
    assert demos.last_rows.tolist() == [38, 77, 116, 155]
    assert "another file holds too" in said(demos) and "(first: take_9.csv)" in said(demos)


@pytest.mark.parametrize(
    "marks",
    [
        {"is_success": RAMP % 80 == 20},
        {"Success": np.where(RAMP % 80 < 40, "yes", "no")},
        {"outcome": np.where(RAMP % 80 < 40, "success", "failure")},
        {"failed": RAMP % 80 == 79},
    ],
)
def test_a_table_marks_failures_in_many_ways(marks, tmp_path):
    demos = load_demos(csv(takes().assign(**marks), tmp_path))
    assert demos.observations[demos.starts, 2].tolist() == [0, 2000]
    assert demos.last_actions[:, 0].tolist() == [39.5, 2039.5]


def test_a_score_is_no_outcome():
    demos = load_demos(takes().assign(success=RAMP / 160))
    assert len(demos.ends) == 4 and "Ignored success" in said(demos)


def test_failures_alone_are_refused_with_the_way_round():
    rows = arrays() | {"timeouts": RAMP % 40 == 39, "success": np.zeros(4, bool)}
    with pytest.raises(UserError, match=r"Every episode is marked as failed.*keep_failures=true"):
        load_demos(rows)
    assert load_demos(rows, keep_failures=True).success_rate == 0


def test_kept_rows_take_their_times_outcomes_and_last_actions_along():
    frame = takes().assign(success=RAMP >= 80, reward=1, terminated=RAMP % 40 == 39)
    demos = load_demos(frame, keep_failures=True)
    code = demos.observations[:, 2]
    kept = demos.keep((code >= 1005) & (code < 3030))
    assert (kept.lengths.tolist(), kept.time[0]) == ([34, 39, 30], 5)
    assert (kept.outcomes.tolist(), kept.returns.tolist()) == ([0, 1, 1], [40] * 3)
    assert kept.terminals[kept.ends - 1].tolist() == [True, True, False]
    assert kept.last_actions[:, 0].tolist() == [1039.5, 2039.5]
    assert kept.last_rows.tolist() == [33, 72]


def test_inspect_and_convert_say_what_was_read(tmp_path, capfd):
    path = csv(takes().assign(**{"grip [mm]": 1}), tmp_path)
    for command in (["inspect", path], ["convert", path, tmp_path / "d.npz"]):
        status, out, _ = mrfil(capfd, "demos", *command)
        assert status == 0 and "Note: Ignored grip [mm]." in out
        assert "Read obs_0, obs_1, obs_2 as observations; action_0 as actions; episode." in out


class EveryOther(gymnasium.Env):
    """Every second episode succeeds."""

    observation_space = action_space = gymnasium.spaces.Box(-9, 9, (1,))
    episode = 0

    def reset(self, *, seed=None, options=None):
        self.episode += 1
        return np.float32([self.episode]), {}

    def step(self, action):
        return np.float32([0]), 0.0, True, False, {"is_success": self.episode % 2 == 0}


gymnasium.register("EveryOther-v0", EveryOther, max_episode_steps=5, disable_env_checker=True)


def stand_still(observation):
    return np.zeros(1)


def test_record_saves_outcomes_and_says_that_failures_will_be_left_out(tmp_path, capfd):
    given = ["--env", "EveryOther-v0", "--expert", "test_logs:stand_still"]
    status, out, _ = mrfil(capfd, "demos", "record", *given, "--out", tmp_path / "d.npz")
    assert status == 0 and "2 of the 4 episodes failed" in out
    assert load_demos(tmp_path / "d.npz", keep_failures=True).success_rate == 0.5
    assert (load_demos(tmp_path / "d.npz").observations % 2).tolist() == [[0], [0]]
