"""Workers that are actors on a Ray cluster.

Each reads QPORT_TOKEN and QPORT_CA on its own node, because Ray's traffic is not encrypted.
"""

import logging
import os
import pickle
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from queue import SimpleQueue
from typing import Any

import ray

from qport.errors import QportError
from qport.training.workers.job import Report, work


@contextmanager
def joined() -> Iterator[int]:
    """Join the cluster at RAY_ADDRESS or on this machine. Yield how many nodes it has, or 0."""
    try:
        # With "auto", Ray never starts a cluster of its own.
        ray.init("auto", log_to_driver=False, logging_level=logging.ERROR)
    # First, because Ray's refusal of a token is a ConnectionError too.
    except (RuntimeError, ValueError, ray.exceptions.RayError) as error:
        raise QportError(f"Cannot join the Ray cluster. Ray says: {error}") from None
    except ConnectionError:
        if address := os.environ.get("RAY_ADDRESS"):
            raise QportError(
                f"No Ray cluster answers at RAY_ADDRESS, which is {address}. Start one, or unset "
                "RAY_ADDRESS to use this machine's processes."
            ) from None
    # Ray prints its news of dead workers where --json prints the result.
    with redirect_stdout(sys.stderr):
        try:
            yield sum(node["Alive"] for node in ray.nodes()) if ray.is_initialized() else 0
        finally:
            ray.shutdown()


class _Actor:
    def __init__(self) -> None:
        os.environ.setdefault("GRPC_VERBOSITY", "NONE")
        self._messages: SimpleQueue[bytes] = SimpleQueue()
        self._reports: SimpleQueue[Report] = SimpleQueue()
        threading.Thread(target=self._work, daemon=True).start()

    def ask(self, message: bytes) -> Report:
        self._messages.put(message)
        return self._reports.get()

    def _work(self) -> None:
        # Unpickled here, so that a game which this node cannot load is reported as an error.
        work(lambda: pickle.loads(self._messages.get()), self._reports.put)


_ACTORS = ray.remote(num_cpus=1, scheduling_strategy="SPREAD")(_Actor)


class RayWorker:
    def __init__(self) -> None:
        self._actor = _ACTORS.remote()

    def ask(self, message: object) -> Any:
        try:
            return ray.get(self._actor.ask.remote(ray.cloudpickle.dumps(message)))
        except (ray.exceptions.RayActorError, ray.exceptions.OutOfMemoryError) as error:
            if getattr(error, "actor_init_failed", False):
                raise QportError(
                    f"A Ray node cannot run qport. Install it on every node. Ray says: {error}"
                ) from None
            return None

    def dismiss(self) -> None:
        ray.kill(self._actor)
