"""`qport malmo`."""

import logging
import re
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

import click

from qport.cli.hunt_options import HUNTERS
from qport.cli.options import GameOptions, game_options
from qport.cli.run import config_for, run_game
from qport.errors import QportError
from qport.hunt.facts import DECISION_TICKS
from qport.hunt.hunters import ATTACKS
from qport.hunt.monsters import MONSTERS
from qport.malmo.games import ARENA_DELAY, hunt_game, mission_game
from qport.malmo.minecraft import Minecraft
from qport.malmo.session import STREAMS, Timeouts
from qport.rpc.connection import Connection
from qport.rpc.session import SessionConfig
from qport_api.v1.tables_pb2 import ListTablesRequest

_RECORDINGS = Path("qport-recordings")
_HOST = re.compile(r"([\w-]{1,63}\.)*[\w-]{1,63}\.?\Z", re.ASCII)


@click.command("malmo")
@click.argument(
    "mission", required=False, type=click.Path(exists=True, dir_okay=False, path_type=Path)
)
@click.option(
    "--minecraft",
    "addresses",
    metavar="HOST:PORT",
    multiple=True,
    default=["127.0.0.1:10000"],
    show_default=True,
    help="Where the Malmo mod listens. Repeat it, and several games feed one table.",
)
@click.option("--monster", type=click.Choice([*MONSTERS, "zombie"], False), help="What to hunt.")
@click.option(
    "--hunter",
    metavar=HUNTERS,
    help="The features and the reward. A mission takes only a file. [default: six-state]",
)
@click.option("--attack", type=click.Choice(list(ATTACKS), False), help="As in `qport arena`.")
@click.option(
    "--observe",
    metavar="KEY[:STEP]",
    multiple=True,
    help="An observation key that makes up a mission's state. [default: XPos, ZPos]",
)
@click.option(
    "--action",
    "actions",
    metavar="COMMAND",
    multiple=True,
    help='One action of a mission, such as "move 1; turn 0". [default: its moves]',
)
@click.option(
    "--ticks", type=click.IntRange(1, 1200), help="Game ticks in a mission's step. [default: 5]"
)
@click.option("--no-record", is_flag=True, help=f"Keep no recording in {_RECORDINGS}/.")
@click.option(
    "--wait",
    type=click.FloatRange(min=0),
    default=Timeouts.away,
    show_default=True,
    metavar="SECONDS",
    help="How long to wait for a Minecraft that is busy or has gone away.",
)
@click.option(
    "--callback-port",
    type=click.IntRange(1024, 65000),
    metavar="PORT",
    help="Listen here and up, on three ports for each Minecraft. [default: free ones]",
)
@game_options
def command(
    mission: Path | None,
    addresses: tuple[str, ...],
    monster: str | None,
    hunter: str | None,
    attack: str | None,
    observe: tuple[str, ...],
    actions: tuple[str, ...],
    ticks: int | None,
    no_record: bool,
    wait: float,
    callback_port: int | None,
    options: GameOptions,
) -> None:
    """Train in Minecraft, through Malmo: hunt a --monster, or play your own MISSION file."""
    if (options.games or 1) > 1:
        raise QportError("A Minecraft plays one game. Repeat --minecraft instead of --games.")
    if no_record and options.record:
        raise QportError("--record and --no-record disagree. Leave one out.")
    minecrafts = _minecrafts(addresses, Timeouts(away=wait), callback_port)
    if mission and not (monster or attack):
        job = mission_game(mission, observe, actions, hunter, ticks or DECISION_TICKS, minecrafts)
    elif monster and not (mission or observe or actions or ticks):
        job = hunt_game(monster, hunter or "six-state", attack, minecrafts)
    else:
        raise QportError(
            "Give either --monster NAME, which takes --attack, or a MISSION.xml, which takes "
            "--observe, --action and --ticks."
        )
    job = job.sized(options.episodes, options.steps, options.max_steps)
    if _are_stand_ins(minecrafts, options.table):
        job = job.on_stand_in()
    config = config_for(job.game, options)
    if monster in MONSTERS and hunter == "expert" and not _is_trained(config):
        flags = f"--monster {monster} --hunter expert --table {monster}-expert"
        flags += f" --attack {attack}" if attack else ""
        _say(
            "The expert needs far more fights than Minecraft can play. Use --hunter raw, or train "
            "the expert in the arena first, then name its table here:\n"
            f"  qport arena {flags} --delay {ARENA_DELAY}\n"
            f"  qport malmo {flags} --minecraft {addresses[0]}"
        )
    if not no_record:
        options = replace(options, record=options.record or _new_recording(config.table))
        _say(f"Recording to {options.record}")
    _say(job.expected_time())
    with _showing_warnings(), ExitStack() as opened:
        run_game(job.game, options, [opened.enter_context(make()) for make in job.makers])


def _minecrafts(
    addresses: Sequence[str], timeouts: Timeouts, callback_port: int | None
) -> list[Minecraft]:
    minecrafts = []
    for place, address in enumerate(dict.fromkeys(addresses)):
        host, _, port = address.strip().rpartition(":")
        if not (re.fullmatch(r"[0-9]{1,5}", port) and 0 < int(port) < 2**16 and _HOST.match(host)):
            raise QportError(
                f"--minecraft is {address!r}, but must be HOST:PORT, such as 127.0.0.1:10000, "
                "with a host name or an IPv4 address."
            )
        first_port = callback_port + place * len(STREAMS) if callback_port else 0
        minecrafts.append(Minecraft(host, int(port), timeouts, first_port))
    return minecrafts


def _are_stand_ins(minecrafts: Sequence[Minecraft], table: str | None) -> bool:
    """Greet each game. The stand-in and Minecraft share a table only if the user names one."""
    greetings = [minecraft.greet() for minecraft in minecrafts]
    for minecraft, greeting in zip(minecrafts, greetings, strict=True):
        kind = "is a stand-in for" if greeting.stand_in else "runs"
        _say(f"{minecraft} {kind} Malmo {greeting.version}.")
    stand_ins = {greeting.stand_in for greeting in greetings}
    if len(stand_ins) > 1 and not table:
        raise QportError(
            "The stand-in and the real game teach different tables. Run them one at a time, or "
            "name the --table that they should share."
        )
    return any(stand_ins)


def _is_trained(config: SessionConfig) -> bool:
    with Connection(config.server) as connection:
        tables = connection.call(connection.tables.ListTables, ListTablesRequest()).tables
    return any(table.name == config.table and table.transitions for table in tables)


def _new_recording(table: str) -> Path:
    """Claim a new, empty file, which no run that starts in the same second can also get."""
    stem = f"{Path(table).name}-{time.strftime('%Y%m%d-%H%M%S')}"
    try:
        _RECORDINGS.mkdir(exist_ok=True)
        for number in count(1):
            path = _RECORDINGS / (f"{stem}.csv" if number == 1 else f"{stem}-{number}.csv")
            with suppress(FileExistsError):
                path.touch(exist_ok=False)
                break
    except OSError as error:
        raise QportError(
            f"Cannot record in {_RECORDINGS.absolute()}: {error.strerror}. Give --record FILE, or "
            "--no-record."
        ) from error
    return path


def _say(text: str) -> None:
    click.echo(text, err=True)


class _Saying(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, because a progress bar swaps the stream to keep its own line.
        print(time.strftime("%H:%M:%S"), record.getMessage(), file=sys.stderr)


@contextmanager
def _showing_warnings() -> Iterator[None]:
    logger, handler = logging.getLogger("qport.malmo"), _Saying()
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
