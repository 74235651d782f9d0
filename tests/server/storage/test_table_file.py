"""The log of changed rows, on real files."""

import tempfile
from pathlib import Path

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from qport_server.storage.arrays import TrackedArrays
from qport_server.storage.table_file import TableFile


def reloaded(path):
    file = TableFile(path)
    arrays = file.load()
    return file, arrays, arrays.open("numbers", (-1,), np.float64)


@given(st.integers(0, 2**32), st.lists(st.sampled_from("wwwwgsWr"), max_size=40))
@settings(max_examples=25)
def test_any_changes_read_back_the_same(seed, moves):
    rng = np.random.default_rng(seed)
    with tempfile.TemporaryDirectory() as folder:
        file, arrays = TableFile(Path(folder, "t.sqlite3")), TrackedArrays()
        array = arrays.open("numbers", (8,), np.float64)
        array.replace(rng.random((4000, 8)))
        file.create(arrays)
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


def test_the_file_stays_near_the_size_of_the_table_however_often_it_changes(tmp_path):
    file, arrays, rng = TableFile(tmp_path / "t.sqlite3"), TrackedArrays(), np.random.default_rng(1)
    array = arrays.open("numbers", (8,), np.float64)
    array.replace(rng.random((20_000, 8)))
    file.create(arrays)
    for _ in range(600):
        start = int(rng.integers(19_000))
        array.rows[start : start + 1000] = rng.random()
        array.touch(start, start + 1000)
        file.save(arrays)
    file.close()
    assert file.path.stat().st_size < 4 * array.used.nbytes + 2**19  # Every log has some slack.
    np.testing.assert_array_equal(reloaded(file.path)[2].used, array.used)
