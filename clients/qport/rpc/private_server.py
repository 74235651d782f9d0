"""Starts a server of one's own, for commands that must not touch the user's tables."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike

from qport.errors import QportError
from qport.rpc.channel import without_invite

_LISTENING = "Listening on "


@contextmanager
def private_server() -> Iterator[str]:
    """Yield the address of a new server, whose tables are deleted afterwards."""
    with (
        tempfile.TemporaryDirectory(prefix="qport-") as data,
        server_on(data) as (address, _),
        without_invite(),
    ):
        yield address


@contextmanager
def server_on(
    data: str | PathLike[str], *flags: str
) -> Iterator[tuple[str, subprocess.Popen[str]]]:
    """Run a server on this data folder and a free port. Yield its address and its process."""
    command = [sys.executable, "-m", "qport_server", "--listen", "127.0.0.1:0", "--data", str(data)]
    # Leaving the block closes the server's input, as does the death of this process.
    with subprocess.Popen(
        [*command, *flags, "--stop-with-stdin"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as server:
        lines = (line for line in server.stdout or () if line.startswith(_LISTENING))
        if not (line := next(lines, None)):
            raise QportError("The server did not start. Its own message above says why.")
        yield line.removeprefix(_LISTENING).split()[0], server
