"""Tables as people save them, and files that must be refused with their cause."""

import io
import pickle
import zipfile

import h5py
import numpy as np
import pandas as pd
import pytest
from helpers import assert_same_demos
from ray.rllib.utils.compression import pack

from mrfil_ray.data import load_demos
from mrfil_ray.errors import UserError

CLEAN = """episode,obs_0,obs_1,action_0,reward,terminated
1,0.5,-1.25,0.125,1,0
1,1.5,2,-0.5,1,0
1,2.5,3.75,0.25,1,1
2,1234.5,1e-3,1,2,0
2,4.5,5.5,-1,2,0
"""
LINES = CLEAN.splitlines()
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def read(tmp_path, text, **options):
    (path := tmp_path / "demos.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_demos(path, **options)


def cells(change, text=CLEAN, separator=","):
    return "\n".join(",".join(change(line.split(separator))) for line in text.splitlines())


VARIANTS = {
    "semicolons and decimal commas": EUROPEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", "  "),
    "quoted decimal commas": cells(lambda row: [f'"{cell}"' for cell in row], EUROPEAN, ";"),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "index column": pd.read_csv(io.StringIO(CLEAN)).to_csv(),
    "letter case": CLEAN.upper(),
    "spaced names": CLEAN.replace("obs_", " Obs ").replace("action_0", "Action 0 (N)"),
    "another order": cells(lambda row: row[::-1]),
    "empty rows": "\n\n" + CLEAN.replace("\n", "\n,,,,,\n\n  \n"),
    "title": "Observations, state and actions of day 2\n\n" + CLEAN,
    "title with one word": "State\n" + EUROPEAN,
    "title in another encoding": "Aufzeichnung f\xfcr M\xfcller;;;\n".encode("cp1252")
    + EUROPEAN.encode(),
    "trailing separators": LINES[0] + "\n" + ",\n".join(LINES[1:]) + ",\n",
    "true and false": CLEAN.replace(",0\n", ",FALSE\n").replace(",1\n", ",True\n"),
    "a column of notes": "\n".join(f"{line},note {i}" for i, line in enumerate(LINES)),
    "episodes named #1": CLEAN.replace("\n1,", "\n#1,").replace("\n2,", "\n#2,"),
    "a row of units": "\n".join([LINES[0], ",m,rad/s,N,,", *LINES[1:]]),
    "a header as numpy writes it": "# " + CLEAN,
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "named episodes": CLEAN.replace("\n1,", "\nmorning,").replace("\n2,", "\nevening,"),
}


def test_the_clean_table(tmp_path):
    demos = read(tmp_path, CLEAN)
    assert demos.observations.tolist() == [[0.5, -1.25], [1.5, 2], [1234.5, np.float32(1e-3)]]
    assert demos.next_observations[:, 0].tolist() == [1.5, 2.5, 4.5]
    assert (demos.terminals.tolist(), demos.returns.tolist()) == ([False, True, False], [3, 4])


@pytest.mark.parametrize("name", VARIANTS)
def test_a_table_as_people_save_it_gives_the_clean_result(name, tmp_path):
    assert_same_demos(read(tmp_path, VARIANTS[name]), read(tmp_path, CLEAN))


def test_other_column_names_take_a_mapping(tmp_path):
    text = "Day 1\nRun,Speed,Angle,Force,reward,Fell\n" + cells(
        lambda r: [r[0], r[2], r[1], *r[3:]], "\n".join(LINES[1:])
    )
    columns = {
        "observations": "angle,speed",
        "actions": ["force"],
        "episode": "run",
        "terminals": "fell",
    }
    assert_same_demos(read(tmp_path, text, columns=columns), read(tmp_path, CLEAN))


def test_done_ends_an_episode_but_is_no_termination(tmp_path):
    demos = read(tmp_path, cells(lambda row: row[1:]).replace("terminated", "done"))
    assert (demos.lengths.tolist(), demos.terminals.sum()) == ([2, 1], 0)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("\n \n", "empty"),
        (LINES[0], "no rows"),
        ("Title\n" + CLEAN.replace("3.75", "oops"), "line 5: 'obs_1' is 'oops'"),
        ("obs_0,obs_1\n1,2\n3,\n5,\n7,inf\n", "line 3: 'obs_1' is empty, NaN .* 3 of 4 rows"),
        ('obs\n"980"\n"1,000"\n"1,020"\n', "line 3: 'obs' is '1,000'.*thousands"),
        ("obs;act\n980;1\n1.020;2\n", "line 3: 'obs' is '1.020'.*thousands"),
        (CLEAN.replace("3.75", "3,75"), "line 4 has more cells"),
        (EUROPEAN.replace("1234,5", "1.234,5"), "line 5: 'obs_0' is '1.234,5'"),
        (CLEAN.replace("1234.5", '"1,234"'), "line 5: 'obs_0' is '1,234'"),
        (CLEAN.replace("obs_1", "obs_2"), "skip or repeat"),
        (CLEAN.replace("obs_1", "OBS 0"), "skip or repeat"),
        (CLEAN.replace("obs_", "x"), "No observation columns.*x0, x1.*--columns"),
        (CLEAN.replace("reward", "trajectory"), "Both episode and trajectory"),
        (CLEAN.replace("1,1\n", "1,2\n"), "line 4: 'terminated' is 2"),
        ("step,obs\n0,1\n5,2\n10,3\n", "line 3: the step does not follow.*time=step"),
        ("step,obs\n0,1\n0,7\n1,2\n1,8\n", "line 2: rows that differ have the same 'step'"),
        ("episode,obs\n1,1\n2,2\n1,3\n2,4\n", "mixed"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.encode("utf-16-le"), "not UTF-8"),
        (CLEAN.replace("obs_", "H\xf6he ").encode("cp1252"), "not UTF-8"),
    ],
)
def test_a_bad_table_names_the_file_the_place_and_the_cause(text, message, tmp_path):
    with pytest.raises(UserError, match=f"demos.csv: .*{message}"):
        read(tmp_path, text)


def test_a_long_table_without_episode_ends_is_ambiguous(tmp_path):
    with pytest.raises(UserError, match="no column says where they end"):
        read(tmp_path, "obs_0\n" + "1\n2\n" * 10, episode_length=5)


GOOD = {"observations": np.ones((5, 2)), "actions": np.ones((5, 1)), "timeouts": np.zeros(5)}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"actions": np.ones((3, 1))}, "actions has 3 rows where 5"),
        ({"actions": np.float32([1, 1, *[np.inf] * 3])}, "row 2 .*'actions' is empty, NaN or inf"),
        ({"observations": np.ones((0, 2))}, "empty"),
        ({"observations": np.array(["a"] * 5)}, "must be numbers"),
        ({"observations": np.ones((5, 8, 8, 3))}, "Images"),
        ({"next_observations": np.ones((5, 3))}, "next_observations have 3"),
        ({"timeouts": np.ones(5)}, "no whole transition"),
        ({"timeouts": None}, "episode_length"),
        ({"observations": None}, "No observation columns .* among actions, timeouts"),
        ({"observations": np.array([np.ones(2), np.ones(3)], object)}, "pickle"),
    ],
)
def test_bad_arrays(change, message, tmp_path):
    np.savez(tmp_path / "d.npz", **{k: v for k, v in (GOOD | change).items() if v is not None})
    with pytest.raises(UserError, match=f"d.npz: .*{message}"):
        load_demos(tmp_path / "d.npz")


def test_huge_values_are_not_taken_for_infinity():
    assert load_demos(GOOD | {"observations": np.full((5, 2), 1e30)}).observations.min() > 9e29


def test_a_ragged_episode_is_named():
    episodes = [{"observations": np.ones((n, 2)), "actions": np.ones((3, 1))} for n in (4, 6)]
    with pytest.raises(UserError, match="episode 1: It is ragged: 6 observations, but 3 actions"):
        load_demos(episodes)


@pytest.mark.parametrize("suffix", [".npz", ".hdf5", ".parquet"])
def test_files_cut_short_or_damaged(suffix, tmp_path):
    path = tmp_path / f"d{suffix}"
    if suffix == ".npz":
        np.savez_compressed(path, **GOOD)
    elif suffix == ".parquet":
        pd.read_csv(io.StringIO(CLEAN)).to_parquet(path)
    else:
        with h5py.File(path, "w") as file:
            file.update(GOOD)
    whole = path.read_bytes()
    for content in (whole[:-20], whole[: len(whole) // 2], whole[:3], b"not that format"):
        path.write_bytes(content)
        with pytest.raises(UserError, match=f"d{suffix} is damaged, cut short"):
            load_demos(path)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_no_reader_runs_a_pickle(tmp_path):
    trap = Trap(tmp_path / "sprung")
    (tmp_path / "d.pkl").write_bytes(pickle.dumps(trap))
    np.savez(tmp_path / "d.npz", **GOOD | {"actions": np.array([trap] * 5)})
    pd.DataFrame({"eps_id": ["a"], "obs": [pack(trap)]}).to_parquet(tmp_path / "d.parquet")
    for name in ("d.pkl", "d.npz", "d.parquet"):
        with pytest.raises(UserError, match=r"pickle.*numpy\.savez"):
            load_demos(tmp_path / name)
    assert not trap.path.exists()


def test_a_declared_size_past_the_limit_is_refused_unread(tmp_path):
    with (
        zipfile.ZipFile(tmp_path / "d.npz", "w") as file,
        file.open("observations.npy", "w") as npy,
    ):
        header = {"descr": "<f4", "fortran_order": False, "shape": (10**10, 10)}
        np.lib.format.write_array_header_1_0(npy, header)
    with h5py.File(tmp_path / "d.hdf5", "w") as file:
        file.create_dataset("observations", (10**10, 10), "f4", compression="gzip")
    for name in ("d.npz", "d.hdf5"):
        with pytest.raises(UserError, match="373 GiB of data, and the limit is 16 GiB"):
            load_demos(tmp_path / name)


def test_hdf5_reads_no_other_file_and_no_endless_nest(tmp_path):
    with h5py.File(tmp_path / "link.hdf5", "w") as file:
        file["observations"] = h5py.ExternalLink("other.hdf5", "/x")
    with h5py.File(tmp_path / "loop.hdf5", "w") as file:
        group = file.create_group("observations")
        group["again"] = group
    for name, message in (("link", "link to another file"), ("loop", "nested more than 8")):
        with pytest.raises(UserError, match=message):
            load_demos(tmp_path / f"{name}.hdf5")


def test_rows_without_columns_and_repeated_links_are_refused_unread(tmp_path):
    np.savez(tmp_path / "d.npz", observations=np.empty((10**11, 0), np.float32))
    with h5py.File(tmp_path / "rows.hdf5", "w") as file:
        file.create_dataset("observations", (10**11, 0), "f4")
    with h5py.File(tmp_path / "episodes.hdf5", "w") as file:
        big = file.create_dataset("big", (10**8, 10), "f4", compression="gzip")
        for i in range(100):
            file[f"data/demo_{i}/obs"] = big
    for name in ("d.npz", "rows.hdf5", "episodes.hdf5"):
        with pytest.raises(UserError, match="GiB of data, and the limit is 16 GiB"):
            load_demos(tmp_path / name)
    for link in (lambda item: item, lambda item: h5py.SoftLink(item.name)):
        with h5py.File(tmp_path / "links.hdf5", "w") as file:
            inner = file.create_dataset("leaf", data=np.ones(3))
            for name in (*"abcde", "observations"):
                group = file.create_group(name)
                group.update({str(i): link(inner) for i in range(30)})
                inner = group
        with pytest.raises(UserError, match="links lead to the same data"):
            load_demos(tmp_path / "links.hdf5")


@pytest.mark.parametrize("name", ["d.csv", "d.npz", "d.h5", "d.parquet", "data/chunk/0.parquet"])
def test_a_git_lfs_pointer_is_named(name, tmp_path):
    (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 99\n")
    if "/" in name:
        (tmp_path / "meta").mkdir()
        (tmp_path / "meta/info.json").write_text("{}")
    with pytest.raises(UserError, match=f"{name} is a Git LFS pointer"):
        load_demos(tmp_path)


def test_files_of_one_folder_must_agree(tmp_path):
    np.savez(tmp_path / "a.npz", **GOOD)
    np.savez(tmp_path / "b.npz", **GOOD | {"observations": np.ones((5, 3))})
    with pytest.raises(UserError, match=r"b.npz: It has 3 observation .* a.npz has 2"):
        load_demos(tmp_path)
