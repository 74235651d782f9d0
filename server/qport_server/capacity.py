"""The limits that whoever runs the server can move, each with a --max-... flag."""

from dataclasses import dataclass, field


def _limit(default: int, meaning: str) -> int:
    return field(default=default, metadata={"help": meaning})


@dataclass(frozen=True)
class Capacity:
    tables: int = _limit(1_000, "Tables in the data folder.")
    streams: int = _limit(10_000, "Streams open at once.")
    states: int = _limit(50_000_000, "States in a table.")
    table_megabytes: int = _limit(8_192, "Memory for a table's states, values and model.")
    clients: int = _limit(100_000, "Clients whose resends a table can recognise.")
    games: int = _limit(131_072, "Unfinished episodes in a stream, and in a table's other calls.")
    runs: int = _limit(1_000, "Runs whose episodes a table keeps.")
