"""Numbers names 1, 2, 3... in the order they first appear. States and games are found this way.

A name is a row of 64-bit words, whose trailing zeros do not count. Number 0 stands for none.
"""

import numpy as np
from numpy.typing import NDArray

from qport_api.columns import Bools, Ints, Words
from qport_api.jit import in_place, inlined
from qport_server.storage.arrays import TrackedArrays

NONE = 0
_MISSING = -1
_LONG_STREAK = 3
# 2**64 over the golden ratio, whose multiples spread evenly.
GOLDEN = np.uint64(0x9E3779B97F4A7C15)
Slots = NDArray[np.int32]


class Index:
    """An open-addressed hash table over stored names. Its slots are rebuilt on loading."""

    def __init__(self, arrays: TrackedArrays, name: str) -> None:
        # Name n is words[ends[n - 1]:ends[n]].
        self._words = arrays.open(f"{name}.words", (), np.uint64)
        self._ends = arrays.open(f"{name}.ends", (), np.int64)
        self._ends.resize(max(1, self._ends.size))
        self._rehash(len(self))

    def __len__(self) -> int:
        return self._ends.size - 1

    def find(self, names: Words, wanted: Bools) -> tuple[Ints, int]:
        """Return each name's number, or -1 for a new name, and how many were new.

        An entry that is not wanted gets NONE.
        """
        numbers = np.empty(len(names), np.int64)
        words, ends = self._words.rows, self._ends.rows
        return numbers, _find(self._slots, words, ends, self._ends.size, names, wanted, numbers)

    def add(self, names: Words, numbers: Ints, new: int) -> None:
        """Number the names that `find` marked as new, in place."""
        words, ends = self._words, self._ends
        if 2 * (len(self) + new) > len(self._slots):
            self._rehash(len(self) + new)
        ends.reserve(ends.size + new)
        words.reserve(words.size + new * names.shape[1])
        size = _add(self._slots, words.rows, ends.rows, ends.size, names, numbers)
        for array, grown in ((ends, size), (words, int(ends.rows[size - 1]))):
            array.touch(array.size, grown)
            array.size = grown

    def names(self, numbers: Ints) -> Words:
        starts, stops = self._ends.rows[numbers - 1], self._ends.rows[numbers]
        positions = starts[:, None] + np.arange((stops - starts).max(initial=1))
        words: Words = self._words.rows.take(positions, mode="clip")
        words[positions >= stops[:, None]] = 0
        return words

    def keep(self, numbers: Ints) -> None:
        """Forget every other name, and number these afresh."""
        names = self.names(numbers)
        self._words.resize(0)
        self._ends.resize(1)
        self._rehash(len(names))
        self.add(names, np.full(len(names), _MISSING), len(names))

    def _rehash(self, count: int) -> None:
        self._slots: Slots = np.zeros(1 << max(8, (2 * count).bit_length()), np.int32)
        _fill(self._slots, self._words.rows, self._ends.rows, self._ends.size)


@inlined
def _length(names: Words, entry: int) -> int:
    length: int = names.shape[1]
    while length > 1 and names[entry, length - 1] == 0:
        length -= 1
    return length


@inlined
def _slot(slots: Slots, words: Words, ends: Ints, name: Words, length: int) -> int:
    """Return the slot that holds the name's number, or the empty one where it belongs."""
    code = np.uint64(0)
    for position in range(length):
        code = (code ^ name[position]) * GOLDEN
        code ^= code >> np.uint64(32)
    last = len(slots) - 1
    slot = int(np.int64((code * GOLDEN) >> np.uint64(32))) & last
    while slots[slot] != NONE and not _is_named(words, ends, slots[slot], name, length):
        slot = (slot + 1) & last
    return slot


@inlined
def _is_named(words: Words, ends: Ints, number: int, name: Words, length: int) -> bool:
    start, position = ends[number - 1], 0
    same: bool = ends[number] - start == length
    while same and position < length:
        same = words[start + position] == name[position]
        position += 1
    return same


@in_place
def _find(
    slots: Slots, words: Words, ends: Ints, size: int, names: Words, wanted: Bools, found: Ints
) -> int:
    # Games tend to come in the order that they were numbered in, which then needs no hashing.
    new = offset = streak = 0
    for entry in range(len(names)):
        number = NONE
        if wanted[entry]:
            name, length, number = names[entry], _length(names, entry), entry + offset
            likely = streak > _LONG_STREAK and number < size
            if not (likely and _is_named(words, ends, number, name, length)):
                number = slots[_slot(slots, words, ends, name, length)]
                offset, streak = number - entry, (streak + 1) * (number == entry + offset)
            if number == NONE:
                number, new = _MISSING, new + 1
        found[entry] = number
    return new


@in_place
def _add(slots: Slots, words: Words, ends: Ints, size: int, names: Words, found: Ints) -> int:
    for entry in range(len(names)):
        if found[entry] == _MISSING:
            length = _length(names, entry)
            slot = _slot(slots, words, ends, names[entry], length)
            if slots[slot] == NONE:
                for position in range(length):
                    words[ends[size - 1] + position] = names[entry, position]
                ends[size] = ends[size - 1] + length
                slots[slot] = size
                size += 1
            found[entry] = slots[slot]
    return size


@in_place
def _fill(slots: Slots, words: Words, ends: Ints, size: int) -> None:
    for number in range(1, size):
        name = words[ends[number - 1] : ends[number]]
        slots[_slot(slots, words, ends, name, len(name))] = number
