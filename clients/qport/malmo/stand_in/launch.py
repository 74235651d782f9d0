"""Runs `qport stand-in` as another process, for tests and benchmarks."""

import subprocess
import sys
import threading
from typing import Self

from qport.errors import QportError


class StandIn:
    """`missions` holds its account of each mission that it has played, as they end."""

    def __init__(self, *flags: object) -> None:
        command = [sys.executable, "-m", "qport", "stand-in", *map(str, flags)]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        self.missions: list[str] = []
        self.greeting = ""
        for line in self.process.stdout or ():
            self.greeting += line
            if "qport malmo" in line:
                break
        else:
            raise QportError("The stand-in did not start. Its own message above says why.")
        self.address = self.greeting.splitlines()[0].split()[-1]
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self) -> None:
        for line in self.process.stdout or ():
            if line.startswith("Mission "):
                self.missions.append(line.partition(": ")[2].strip())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self.process:
            self.process.kill()
            self._reader.join()
