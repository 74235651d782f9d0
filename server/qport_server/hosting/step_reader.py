"""Reads a table's kept steps back, a few blocks at a time, while games play on."""

import asyncio
from collections.abc import AsyncIterator

import numpy as np

from qport_api import limits
from qport_api.columns import Ints, Words
from qport_api.refusals import past_limit
from qport_server.hosting.stored import StoredTable, cannot_read
from qport_server.hosting.writer import Host
from qport_server.learners.transitions import Transitions
from qport_server.storage import blocks
from qport_server.storage.errors import StorageError
from qport_server.table.kept_steps import KEY, STEPS, WIDTH, Contents, is_step

_BLOCKS_AT_ONCE = 4
_SAMPLE_BYTES = limits.MESSAGE_BYTES // 2


class StepReader:
    """The steps that a table kept when `of` was called. Any dropped since are passed over."""

    def __init__(self, host: Host, contents: Contents) -> None:
        self._host, self._contents = host, contents
        self._kept, self._all_legal = host.table.kept_steps, host.table.all_legal
        self._tail_steps = int(is_step(contents.tail).sum()) if len(contents.tail) else 0
        self.total = int(contents.blocks[:, STEPS].sum()) + self._tail_steps

    @classmethod
    async def of(cls, host: Host) -> "StepReader":
        return cls(host, await host.write(lambda table: table.kept_steps.contents()))

    async def in_order(self) -> AsyncIterator[Transitions]:
        """Yield every entry, oldest first, a block at a time."""
        async for _, rows in self._rows(np.arange(len(self._contents.blocks))):
            yield self._kept.transitions(rows, self._all_legal)

    async def sample(self, steps: int, seed: int) -> Transitions | None:
        """Return that many steps, or all, in order and in no episode. None if there are none."""
        blocks, tail = self._contents
        width = max(blocks[:, WIDTH].max(initial=0), tail.shape[1])
        most = min(limits.ENTRIES, _SAMPLE_BYTES // (8 * width + 2 * self._all_legal.size))
        if min(steps, self.total) > most:
            raise past_limit(f"A sample of this table holds up to {most:,} steps. Ask for fewer.")
        rng = np.random.default_rng(seed)
        drawn = np.sort(rng.choice(self.total, min(steps, self.total), replace=False))
        firsts = np.cumsum([0, *blocks[:, STEPS]])
        places = np.searchsorted(firsts, drawn, "right") - 1
        parts = [
            self._kept.widened(rows[is_step(rows)][drawn[places == place] - firsts[place]], width)
            async for place, rows in self._rows(np.unique(places[places < len(blocks)]))
        ]
        if not sum(map(len, parts)):
            return None
        sample = self._kept.transitions(np.concatenate(parts), self._all_legal)
        sample.games[:] = 0
        return sample

    async def _rows(self, places: Ints) -> AsyncIterator[tuple[int, Words]]:
        """Yield the rows of the blocks at these places in the list, and then those of the tail."""
        listed, tail = self._contents
        for start in range(0, len(places), _BLOCKS_AT_ONCE):
            some = places[start : start + _BLOCKS_AT_ONCE].tolist()
            found = await self._read(listed[some])
            for place in some:
                if (key := listed.item(place, KEY)) in found:
                    yield place, found[key]
        if len(tail):
            yield len(listed), tail

    async def _read(self, listed: Ints) -> dict[int, Words]:
        widths = dict(listed[:, [KEY, WIDTH]].tolist())

        def read(stored: StoredTable) -> dict[int, bytes]:
            return stored.file.read_blocks(list(widths))

        def unpack(packed: dict[int, bytes]) -> dict[int, Words]:
            return {key: blocks.unpack(key, data, widths[key]) for key, data in packed.items()}

        try:
            return await asyncio.to_thread(unpack, await self._host.with_file(read))
        except StorageError as error:
            raise cannot_read(self._host.file, error) from error
