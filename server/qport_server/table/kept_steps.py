"""The steps that a table has learned from, as the games sent them.

The newest are rows of a tracked array, the tail, so they cost a commit no statement of their own.
A full tail is compressed into a block, which leaves memory. A second array lists the blocks.
"""

from typing import NamedTuple

import numpy as np

from qport_api.columns import Bools, Endings, Floats, Ints, Words
from qport_api.endings import ABANDONED, TERMINATED
from qport_api.jit import in_place, inlined
from qport_server.learners.transitions import NO_ACTION, Observations, Transitions, legal_at
from qport_server.storage.arrays import Marks, TrackedArrays, touch
from qport_server.storage.index import GOLDEN

TAIL, BLOCKS, STRETCH = "steps", "steps.blocks", "steps.stretch"
# A row is one entry, in 64-bit words. After these come the observation and the next one, each as
# its words and then a bit for each barred action. _MOVE is the action times 4, plus the ending.
_GAME, _MOVE, _REWARD, _OBSERVATIONS = range(4)
# A row of the list of blocks. One that a rollback has left behind is not SHOWN, but stays for its
# undoing. One that was dropped has no BYTES.
KEY, WIDTH, STEPS, BYTES, SHOWN = range(5)
_BLOCK_BYTES, _LEAST_BLOCK_ROWS = 256 * 1024, 32


class Contents(NamedTuple):
    """What a table keeps at one moment."""

    blocks: Ints  # Its rows of the list of blocks, oldest first.
    tail: Words  # rows x words.


class KeptSteps:
    """Keeps the last `most_steps`, within `most_bytes` on disk. The oldest block goes first."""

    def __init__(self, arrays: TrackedArrays, actions: int, most_steps: int) -> None:
        self._arrays, self._most_steps = arrays, most_steps
        self._mask_words = -(-actions // 64)
        self._tail = arrays.open(TAIL, (-1,), np.uint64)
        self._blocks = arrays.open(BLOCKS, (5,), np.int64, watched=False)
        # Added to every game's id, and changed after missing steps, so that no episode spans them.
        self._stretch = arrays.open(STRETCH, (), np.uint64, watched=False)
        self._stretch.resize(1)
        self._tail_steps = int(is_step(self._tail.used).sum()) if self._tail.size else 0
        self._block_steps = self.disk_bytes = 0
        self._in_gap = False
        self._add_up()
        # The host sets these two. While it is `paused`, no step is kept.
        self.paused = False
        self.most_bytes = 2**62

    def __len__(self) -> int:
        return self._block_steps + self._tail_steps

    @property
    def row_bytes(self) -> int:
        return self._tail.row_bytes

    def add(self, transitions: Transitions) -> None:
        if self.paused and not self._in_gap:
            self.new_stretch()  # Now, so that it is stored even if a restart ends the gap.
        self._in_gap = self.paused
        if self.paused:
            return
        before, after, tail = transitions.observations, transitions.next_observations, self._tail
        words = max(before.words.shape[1], after.words.shape[1])
        width = _OBSERVATIONS + 2 * (words + self._mask_words)
        if tail.rows.shape[1] < width or (tail.rows.shape[1] > width and not tail.size):
            tail.replace(self.widened(tail.used, width))
        full = max(_LEAST_BLOCK_ROWS, _BLOCK_BYTES // tail.row_bytes)
        seen = before.words, before.legal, after.words, after.legal
        moves = transitions.games, transitions.actions, transitions.rewards, transitions.endings
        entry, entries = 0, len(transitions.actions)
        while entry < entries:
            tail.reserve(min(full, tail.size + entries))
            place = entry, tail.size, full, self._mask_words
            entry, tail.size, steps = _add(
                tail.rows, tail.marks, place, seen, moves, self._stretch.rows
            )
            self._tail_steps += steps
            if tail.size >= full:
                self._seal()
        # Otherwise a large request would be written twice: in the tail, and in its block.
        if entries * tail.row_bytes >= _BLOCK_BYTES // 8 and tail.size >= _LEAST_BLOCK_ROWS:
            self._seal()

    def trim(self, most_bytes: int) -> None:
        """Drop the oldest blocks that are past either limit."""
        blocks = self._blocks.used
        later_steps = len(self) - np.cumsum(blocks[:, STEPS] * blocks[:, SHOWN])
        bytes_from_here = np.cumsum(blocks[::-1, BYTES])[::-1]
        surplus = (later_steps >= self._most_steps) | (bytes_from_here > most_bytes)
        if len(dropped := np.flatnonzero(surplus & (blocks[:, BYTES] > 0))):
            first, stop = int(dropped[0]), int(dropped[-1]) + 1
            self._arrays.blocks.drop_through(blocks.item(stop - 1, KEY))
            blocks[first:stop, STEPS:] = 0
            self._blocks.touch(first, stop)
            if stop > len(blocks) // 2:
                self._blocks.replace(blocks[stop - 1 :])  # The last key is needed for the next.
            self._arrays.flag(BLOCKS)
        self._add_up()

    def take_blocks_of(self, present: "KeptSteps") -> None:
        """Having been restored from a checkpoint, list the blocks that the file holds now."""
        blocks = present._blocks.used.copy()
        blocks[:, SHOWN] = np.isin(blocks[:, KEY], self.contents().blocks[:, KEY])
        self._blocks.replace(blocks)
        self._stretch.rows[0] = present._stretch.rows[0]
        self.new_stretch()
        self._add_up()

    def contents(self) -> Contents:
        blocks = self._blocks.used
        return Contents(blocks[blocks[:, SHOWN] * blocks[:, BYTES] > 0], self._tail.used.copy())

    def widened(self, rows: Words, width: int) -> Words:
        """Return the rows at this width. Only a table of keys has rows of several."""
        wider = np.zeros((len(rows), width), np.uint64)
        if len(rows):
            wider[:, :_OBSERVATIONS] = rows[:, :_OBSERVATIONS]
            for old, new in zip(_halves(rows), _halves(wider), strict=True):
                words = old.shape[1] - self._mask_words
                new[:, :words], new[:, -self._mask_words :] = old[:, :words], old[:, words:]
        return wider

    def transitions(self, rows: Words, all_legal: Bools) -> Transitions:
        """Return what `add` was given for these rows."""
        endings = (rows[:, _MOVE] % 4).astype(np.uint8)

        def observations(half: Words, present: Bools) -> Observations:
            barred, legal = np.ascontiguousarray(half[:, -self._mask_words :]), all_legal
            if barred.any():
                bits = barred.view(np.uint8)
                legal = np.unpackbits(bits, 1, all_legal.shape[1], bitorder="little") == 0
            return Observations(half[:, : -self._mask_words].copy(), legal, present)

        before, after = _halves(rows)
        return Transitions(
            games=rows[:, _GAME].copy(),
            observations=observations(before, endings != ABANDONED),
            actions=np.where(is_step(rows), (rows[:, _MOVE] // 4).astype(np.int64), NO_ACTION),
            rewards=rows[:, _REWARD].copy().view(np.float64),
            next_observations=observations(after, endings < TERMINATED),
            endings=endings,
        )

    def _seal(self) -> None:
        tail, blocks = self._tail, self._blocks
        last_key = blocks.rows.item(blocks.size - 1, KEY) if blocks.size else 0
        key, size = self._arrays.blocks.add(tail.used, last_key)
        blocks.resize(blocks.size + 1)
        blocks.used[-1] = key, tail.rows.shape[1], self._tail_steps, size, True
        blocks.touch(blocks.size - 1, blocks.size)
        self._arrays.flag(BLOCKS)
        tail.resize(0)
        self._block_steps, self._tail_steps = self._block_steps + self._tail_steps, 0
        self.trim(self.most_bytes)

    def new_stretch(self) -> None:
        self._stretch.rows[0] = (self._stretch.rows.item(0) + int(GOLDEN)) % 2**64
        self._stretch.touch(0, 1)
        self._arrays.flag(STRETCH)

    def _add_up(self) -> None:
        blocks = self._blocks.used
        self._block_steps = int(blocks[:, STEPS] @ blocks[:, SHOWN])
        self.disk_bytes = int(blocks[:, BYTES].sum())


def is_step(rows: Words) -> Bools:
    """The other rows only end an episode."""
    steps: Bools = rows[:, _MOVE] % 4 != ABANDONED
    return steps


def _halves(rows: Words) -> list[Words]:
    return np.hsplit(rows[:, _OBSERVATIONS:], 2)


@in_place
def _add(
    rows: Words,
    marks: Marks,
    place: tuple[int, int, int, int],
    seen: tuple[Words, Bools, Words, Bools],
    moves: tuple[Words, Ints, Floats, Endings],
    stretch: Words,
) -> tuple[int, int, int]:
    """Fill blank rows until the tail is full. Return the next entry, the size, and the steps."""
    entry, size, full, mask_words = place
    before, legal_before, after, legal_after = seen
    games, actions, rewards, endings = moves
    half, steps = (rows.shape[1] - _OBSERVATIONS) // 2, 0
    while entry < len(actions) and size < full:
        acted, ending = actions[entry] != NO_ACTION, endings[entry]
        if acted or (ending == ABANDONED and games[entry]):
            row = rows[size]
            row[_GAME] = games[entry] + stretch[0] if games[entry] else games[entry]
            row[_MOVE] = 4 * max(actions[entry], 0) + ending
            if acted:
                steps += 1
                row[_REWARD] = np.float64(rewards[entry]).view(np.uint64)
                first, second = row[_OBSERVATIONS:], row[_OBSERVATIONS + half :]
                _write(first, before[entry], legal_at(legal_before, entry), half - mask_words)
                if ending < TERMINATED:
                    _write(second, after[entry], legal_at(legal_after, entry), half - mask_words)
            touch(marks, size)
            size += 1
        entry += 1
    return entry, size, steps


@inlined
def _write(half: Words, words: Words, legal: Bools, mask_start: int) -> None:
    for word in range(len(words)):
        half[word] = words[word]
    for action in range(len(legal)):
        if not legal[action]:
            half[mask_start + action // 64] |= np.uint64(1) << np.uint64(action % 64)
