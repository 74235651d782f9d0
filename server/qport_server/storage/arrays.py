"""Growable arrays that remember which of their rows changed. All that a table knows is in them."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from qport_api.jit import in_place, inlined
from qport_server.storage.blocks import PendingBlocks

# A linked list of changed rows: marks[0] is its head, and marks[row + 1] is 0 for a clean row.
Marks = NDArray[np.int32]
# A change is the array's size, its row width in words, a count, the row numbers, then the rows.
Change = NDArray[np.uint32]
_HEADER = 3
_END = -1
# Changes come in parts that fit the processor's cache, since each is copied several times.
PART_BYTES = 256 * 1024


@inlined
def touch(marks: Marks, row: int) -> None:
    """Note that a row changed, so that it is stored before the next reply."""
    if marks[row + 1] == 0:
        marks[row + 1] = marks[0] if marks[0] else _END
        marks[0] = row + 1


class TrackedArray:
    """`rows[:size]` is in use, and the rows beyond it are zero. A row is whole 32-bit words."""

    def __init__(self, shape: tuple[int, ...], dtype: DTypeLike) -> None:
        self.size = self._stored_size = 0
        self.marks: Marks = np.zeros(2, np.int32)
        # Each is told the numbers of the rows that are about to be stored.
        self.watchers: list[Callable[[NDArray[np.uint32]], None]] = []
        self._adopt(np.zeros((1, *shape), dtype))

    @property
    def used(self) -> NDArray[Any]:
        return self.rows[: self.size]

    @property
    def row_bytes(self) -> int:
        return self._words.strides[0]

    @property
    def has_changes(self) -> bool:
        return bool(self.marks.item(0) or self.size != self._stored_size)

    def reserve(self, size: int) -> None:
        """Make room for `size` rows. This replaces `rows` and `marks`."""
        if size > len(self.rows):
            rows = np.zeros((max(size, 2 * len(self.rows)), *self.rows.shape[1:]), self.rows.dtype)
            rows[: self.size] = self.used
            marks = np.zeros(len(rows) + 1, np.int32)
            marks[: len(self.marks)] = self.marks
            self.marks = marks
            self._adopt(rows)

    def resize(self, size: int) -> None:
        if size < self.size:
            self.rows[size : self.size] = 0
        self.reserve(size)
        self.size = size

    def touch(self, start: int, stop: int) -> None:
        _touch_range(self.marks, start, stop)

    def replace(self, rows: NDArray[Any]) -> None:
        """Hold exactly these rows, which may be of another width."""
        self._adopt(np.zeros((1, *rows.shape[1:]), self.rows.dtype))
        self.size, self.marks = 0, np.zeros(2, np.int32)
        self.resize(len(rows))
        self.used[:] = rows
        self.touch(0, self.size)

    def copy(self) -> "TrackedArray":
        twin = TrackedArray(self.rows.shape[1:], self.rows.dtype)
        twin.replace(self.used)
        return twin

    def view_as(self, shape: tuple[int, ...], dtype: DTypeLike) -> None:
        """Give a type to the bare words that were read from disk."""
        self._adopt(self._words.view(dtype).reshape(len(self._words), *shape))

    def read_bytes(self) -> bytes:
        return self.used[1:].tobytes()[: self.rows[0, 0]]

    def write_bytes(self, data: bytes) -> None:
        padded = len(data).to_bytes(4, "little") + data + bytes(-len(data) % 4)
        self.replace(np.frombuffer(padded, np.uint32).reshape(-1, 1))

    def take_change(self, words: Change, start: int) -> int:
        """Write up to one part of the changed rows there, and forget that they changed.

        Return where the change ends. If that is past the end of `words`, nothing was done.
        """
        self._stored_size = self.size
        return _gather(self._words, self.marks, self.size, words, start)

    def whole(self, part_bytes: int) -> Iterator[Change]:
        """Yield every row, in parts. The array may change between them."""
        stop = 0
        while True:
            start = min(stop, self.size)
            stop = min(start + 1 + part_bytes // (self.row_bytes + 4), self.size)
            last = stop == self.size
            header = np.array([self.size, self._words.shape[1], stop - start], np.uint32)
            rows = np.arange(start, stop, dtype=np.uint32)
            yield np.concatenate([header, rows, self._words[start:stop].ravel()])
            if last:
                return

    def apply(self, change: Change) -> None:
        """Repeat a change that `take_change` returned."""
        size, width, count = change[:_HEADER].tolist()
        if width != self._words.shape[1]:
            self.replace(np.zeros((0, width), np.uint32))
        self.resize(size)
        self._stored_size = size
        self._words[changed_rows(change)] = change[_HEADER + count :].reshape(count, width)

    def _adopt(self, rows: NDArray[Any]) -> None:
        self.rows = rows
        self._words = rows.reshape(len(rows), math.prod(rows.shape[1:])).view(np.uint32)


def changed_rows(change: Change) -> NDArray[np.uint32]:
    return change[_HEADER : _HEADER + change[2]]


def split_changes(words: Change) -> Iterator[Change]:
    """Yield the changes that lie end to end in these words."""
    while len(words):
        _, width, count = words[:_HEADER].tolist()
        length = _HEADER + count * (1 + width)
        yield words[:length]
        words = words[length:]


class TrackedArrays:
    """One table's arrays, by name."""

    def __init__(self) -> None:
        self.by_name: dict[str, TrackedArray] = {}
        self._watched: dict[str, TrackedArray] = {}
        self._flagged: set[str] = set()
        self.blocks = PendingBlocks()

    def open(
        self, name: str, shape: tuple[int, ...], dtype: DTypeLike, *, watched: bool = True
    ) -> TrackedArray:
        """Return the stored array, or an empty one whose rows have this shape.

        Every save looks for changes in the watched arrays. Any other needs a call to `flag`.
        """
        if name in self.by_name:
            self.by_name[name].view_as(shape, dtype)
        else:
            self.by_name[name] = TrackedArray(tuple(map(abs, shape)), dtype)
        if watched:
            self._watched[name] = self.by_name[name]
        return self.by_name[name]

    def unwatch(self) -> None:
        """Watch no array until it is opened again."""
        self._watched.clear()
        self._flagged.clear()

    def watched_bytes(self) -> int:
        return sum(array.size * array.row_bytes for array in self._watched.values())

    def total_bytes(self) -> int:
        """Of all arrays. It may be called beside a job."""
        return sum(array.size * array.row_bytes for array in list(self.by_name.values()))

    def has_changes(self) -> bool:
        return bool(self._flagged) or any(array.has_changes for array in self._watched.values())

    def forget_changes(self) -> None:
        self._flagged.clear()
        for array in self.by_name.values():
            array.marks[:], array._stored_size = 0, array.size

    def fingerprint(self) -> list[object]:
        """Differs once any array has been resized, or has a changed row more."""
        return [*self._flagged, *((a.marks.item(0), a.size) for a in self._watched.values())]

    def flag(self, name: str) -> None:
        self._flagged.add(name)

    def changed(self) -> list[tuple[str, TrackedArray]]:
        changed = [
            (name, array)
            for name, array in self._watched.items()
            # `has_changes`, written out, since this runs for each array at every commit.
            if array.marks.item(0) or array.size != array._stored_size
        ]
        while self._flagged:
            name = self._flagged.pop()
            changed.append((name, self.by_name[name]))
        return changed

    def whole(self, part_bytes: int) -> Iterator[tuple[str, Change]]:
        """Yield every row of every array, in parts."""
        for name, array in list(self.by_name.items()):
            for change in array.whole(part_bytes):
                yield name, change


@in_place
def _touch_range(marks: Marks, start: int, stop: int) -> None:
    for row in range(start, stop):
        touch(marks, row)


@in_place
def _gather(words: NDArray[np.uint32], marks: Marks, size: int, room: Change, start: int) -> int:
    change, width = room[start:], words.shape[1]
    most = 1 + PART_BYTES // (4 * width + 4)
    count, rest = 0, marks[0]
    while rest > 0 and count < most:
        count += rest <= size
        rest = marks[rest]
    end: int = start + _HEADER + count * (1 + width)
    if end > len(room):
        return end
    change[0], change[1], change[2] = size, width, count
    done, link = 0, marks[0]
    marks[0] = max(rest, 0)
    while link != rest:
        row = link - 1
        if row < size:
            change[_HEADER + done] = row
            source, target = words[row], change[_HEADER + count + done * width :]
            for word in range(width):
                target[word] = source[word]
            done += 1
        link = marks[row + 1]
        marks[row + 1] = 0
    return end
