"""The log of changed rows, on real files."""

import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path, PureWindowsPath

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qport_server.capacity import Capacity
from qport_server.storage import database
from qport_server.storage.arrays import PART_BYTES, TrackedArrays
from qport_server.storage.errors import StorageError
from qport_server.storage.room import Room
from qport_server.storage.table_file import TableFile


def new_file(folder):
    arrays = TrackedArrays()
    arrays.open("spec", (1,), np.uint32)
    return TableFile(folder / "t.sqlite3", Room(folder, Capacity())), arrays


def file_of(folder, numbers):
    file, arrays = new_file(folder)
    array = arrays.open("numbers", (8,), np.float64)
    array.replace(numbers)
    file.create(arrays)
    return file, arrays, array


def reloaded(path):
    file = TableFile(path, Room(path.parent, Capacity()))
    arrays = file.load()
    return file, arrays, arrays.open("numbers", (-1,), np.float64)


@given(st.integers(0, 2**32), st.lists(st.sampled_from("wwwwgsWr"), max_size=40))
@settings(max_examples=25)
def test_any_changes_read_back_the_same(seed, moves):
    rng = np.random.default_rng(seed)
    with tempfile.TemporaryDirectory() as folder:
        file, arrays, array = file_of(Path(folder), rng.random((4000, 8)))
        for move in [*moves, "r"]:
            if move == "w":
                start = int(rng.integers(array.size))
                stop = min(array.size, start + int(rng.choice([1, 50, 3000])))
                array.rows[start:stop] = rng.random()
                array.touch(start, stop)
            elif move in "gs":
                array.resize(array.size + 500 if move == "g" else max(1, array.size - 500))
            elif move == "W":
                array.replace(np.pad(array.used, ((0, 0), (0, 1))))
            file.save(arrays)
            if move == "r":
                expected = array.used.copy()
                file.close()
                file, arrays, array = reloaded(file.path)
                np.testing.assert_array_equal(array.used, expected)


def test_arrays_that_change_during_a_rewrite_read_back_the_same_after_any_commit(tmp_path):
    (file, arrays), rng = new_file(tmp_path), np.random.default_rng(1)
    for name, rows in ("hot", 2_000), ("cold", 3_000), ("restless", 3_000), ("empty", 0):
        arrays.open(name, (8,), np.float64).replace(rng.random((rows, 8)))
    file.create(arrays)
    hot, restless = arrays.by_name["hot"], arrays.by_name["restless"]
    for commit in range(150):
        hot.rows[: (rows := int(rng.choice([1, 100, 1_000])))] = rng.random()
        hot.touch(0, rows)
        restless.resize(int(rng.integers(2_000, 4_000)))
        if commit % 40 == 39:
            restless.replace(np.pad(restless.used, ((0, 0), (0, 1))))
            arrays.open(f"new.{commit}", (), np.float64).replace(rng.random(5))
        file.save(arrays)
        with closing(file.pin(arrays)) as pin:
            stored = pin.read().by_name
        assert stored.keys() == arrays.by_name.keys()
        for name, array in arrays.by_name.items():
            assert stored[name].used.tobytes() == array.used.tobytes(), (commit, name)
    [[oldest]] = file._connection.execute("SELECT min(id) FROM changes")
    assert oldest > 100


def test_the_file_stays_near_the_size_of_the_table_however_often_it_changes(tmp_path):
    rng = np.random.default_rng(1)
    file, arrays, array = file_of(tmp_path, rng.random((20_000, 8)))
    for _ in range(600):
        start = int(rng.integers(19_000))
        array.rows[start : start + 1000] = rng.random()
        array.touch(start, start + 1000)
        file.save(arrays)
    file.close()
    assert file.path.stat().st_size < 4 * array.used.nbytes + 2**19  # Every log has some slack.
    np.testing.assert_array_equal(reloaded(file.path)[2].used, array.used)


def test_the_file_stays_near_the_size_of_the_table_however_often_it_is_reopened(tmp_path):
    rng = np.random.default_rng(1)
    file, arrays, array = file_of(tmp_path, rng.random((20_000, 8)))
    for _ in range(40):
        for _ in range(5):
            array.rows[:1000] = rng.random()
            array.touch(0, 1000)
            file.save(arrays)
        file.close()
        expected, (file, arrays, array) = array.used, reloaded(file.path)
        np.testing.assert_array_equal(array.used, expected)
    assert file.path.stat().st_size < 4 * array.used.nbytes + 2**20


def test_a_change_past_sqlites_largest_value_is_stored_whole_or_not_at_all(tmp_path):
    file, arrays = new_file(tmp_path)
    array = arrays.open("numbers", (8,), np.float64)
    file.create(arrays)
    array.resize(1)
    file.save(arrays)
    file._connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, PART_BYTES + 2**16)
    numbers = np.random.default_rng(1).random((3 * PART_BYTES // 64, 8))

    file._connection.execute(f"PRAGMA max_page_count = {2 * PART_BYTES // 4096}")
    array.replace(numbers)
    with pytest.raises(StorageError, match="full"):
        file.save(arrays)
    arrays = file.load()
    array = arrays.open("numbers", (8,), np.float64)
    assert array.size == 1

    file._connection.execute("PRAGMA max_page_count = 1000000")
    array.replace(numbers)
    file.save(arrays)
    file.close()
    np.testing.assert_array_equal(reloaded(file.path)[2].used, numbers)


@pytest.mark.skipif(sys.platform != "linux", reason="Reads //tmp/... as a share named tmp.")
def test_a_file_on_a_windows_share_opens(tmp_path):
    file, arrays = new_file(tmp_path)
    file.create(arrays)
    with closing(database.connect(PureWindowsPath(f"/{file.path}"), "mode=ro")) as connection:
        assert database.checked_format(connection) == database.FORMAT
