"""The log of changed rows, on real files."""

import tempfile
from pathlib import Path

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from qport_server.storage.arrays import Sheets
from qport_server.storage.table_file import TableFile


def reloaded(path):
    file = TableFile(path)
    sheets = file.load()
    return file, sheets, sheets.open("numbers", (-1,), np.float64)


@given(st.integers(0, 2**32), st.lists(st.sampled_from("wwwwgsWr"), max_size=40))
@settings(max_examples=25)
def test_any_changes_read_back_the_same(seed, moves):
    rng = np.random.default_rng(seed)
    with tempfile.TemporaryDirectory() as folder:
        file, sheets = TableFile(Path(folder, "t.sqlite3")), Sheets()
        sheet = sheets.open("numbers", (8,), np.float64)
        sheet.replace(rng.random((4000, 8)))
        file.create(sheets)
        for move in [*moves, "r"]:
            if move == "w":
                start = int(rng.integers(sheet.size))
                stop = min(sheet.size, start + int(rng.choice([1, 50, 3000])))
                sheet.rows[start:stop] = rng.random()
                sheet.touch(start, stop)
            elif move in "gs":
                sheet.resize(sheet.size + 500 if move == "g" else max(1, sheet.size - 500))
            elif move == "W":
                sheet.replace(np.pad(sheet.used, ((0, 0), (0, 1))))
            file.save(sheets)
            if move == "r":
                expected = sheet.used.copy()
                file.close()
                file, sheets, sheet = reloaded(file.path)
                np.testing.assert_array_equal(sheet.used, expected)


def test_the_file_stays_near_the_size_of_the_table_however_often_it_changes(tmp_path):
    file, sheets, rng = TableFile(tmp_path / "t.sqlite3"), Sheets(), np.random.default_rng(1)
    sheet = sheets.open("numbers", (8,), np.float64)
    sheet.replace(rng.random((20_000, 8)))
    file.create(sheets)
    for _ in range(600):
        start = int(rng.integers(19_000))
        sheet.rows[start : start + 1000] = rng.random()
        sheet.touch(start, start + 1000)
        file.save(sheets)
    file.close()
    assert file.path.stat().st_size < 4 * sheet.used.nbytes + 2**19  # Every log has some slack.
    np.testing.assert_array_equal(reloaded(file.path)[2].used, sheet.used)
