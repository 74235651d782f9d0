"""However a process ends, its open players deliver their steps, or it fails and says so."""

import atexit
import ctypes
import os
import signal
import sys
import threading
import time
from contextlib import suppress

from qport.players.base import BasePlayer

_FORKED = (
    "This agent was opened before the process forked, and only the parent can use it. Open an "
    "agent in each process."
)
# What Docker and systemd send, and what a closed terminal does.
_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
# Unlike `signal.getsignal`, this also sees a handler that a library such as SDL has set.
_native_handler = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(
    ("PyOS_getsig", ctypes.pythonapi)
)

_players: dict[BasePlayer, None] = {}
# Each signal that is caught here, with the native handler that catching it set.
_caught: dict[int, int] = {}
_stopping, _delivered = threading.Event(), threading.Event()


def watch(player: BasePlayer) -> None:
    _players[player] = None
    player.on_close.callback(_forget, player)
    update_signals()


def update_signals() -> None:
    """Catch the signals that would kill the process outright, while any player holds steps.

    Python lets only the main thread do so.
    """
    if threading.current_thread() is not threading.main_thread() or _stopping.is_set():
        return
    needed = bool(_holding_steps())
    for number in _SIGNALS:
        native = _native_handler(number)
        if needed and not native:
            signal.signal(number, _on_signal)
            _caught[number] = _native_handler(number)
        elif (
            not needed and native == _caught.get(number) and signal.getsignal(number) is _on_signal
        ):
            signal.signal(number, signal.SIG_DFL)


def _forget(player: BasePlayer) -> None:
    _players.pop(player, None)
    update_signals()


def _holding_steps() -> list[BasePlayer]:
    configs = {player: player.session.config for player in list(_players)}
    return [player for player, config in configs.items() if config.local or config.record]


def _close(player: BasePlayer) -> bool:
    """Return whether everything was delivered."""
    try:
        player.close()
    except Exception as error:
        _never_free(player)
        with suppress(OSError):  # The terminal may be gone.
            print(f"qport: {error}", file=sys.stderr, flush=True)
        return False
    return True


def _never_free(player: BasePlayer) -> None:
    """Freeing a gRPC channel waits for its threads, which a fork or an exit may have lost."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(player))


def _on_signal(number: int, _frame: object) -> None:
    if signal.getsignal(number) is not _on_signal:
        return  # The game has since set a handler of its own, which passes the signal on.
    if _delivered.is_set():
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
    elif not _stopping.is_set():
        _stopping.set()
        # In a thread, because this handler may have interrupted a step.
        threading.Thread(target=_deliver_and_die, args=[number], name="qport-signal").start()


def _deliver_and_die(number: int) -> None:
    try:
        while holding := _holding_steps():
            # Never released, so that the game takes no step that would be lost.
            holding[0].lock.acquire()
            _close(holding[0])
        _delivered.set()
        os.kill(os.getpid(), number)
        time.sleep(1)
    finally:
        # A container's first process cannot be killed by its own signal.
        os._exit(128 + number)


def _on_main_thread_end() -> None:
    if _players:
        with suppress(
            RuntimeError
        ):  # Python 3.12.0 to 3.12.2 start no thread now. `atexit` remains.
            threading.Thread(target=_after_other_threads, name="qport-exit").start()


def _after_other_threads() -> None:
    """Deliver before `atexit`, which a worker skips, and in which Python 3.12 cannot reconnect."""
    me = threading.current_thread()
    while others := [t for t in threading.enumerate() if t.is_alive() and not t.daemon and t != me]:
        others[0].join()
    multiprocessing = sys.modules.get("multiprocessing")
    if not (multiprocessing and multiprocessing.parent_process()):
        # They stay open, for the game's own `atexit` functions.
        for player in list(_players):
            player.flush()
    elif not _close_all():
        sys.stdout.flush()
        os._exit(1)


def _close_all() -> bool:
    delivered = [_close(player) for player in list(_players)]
    return all(delivered)


class _FailingStatus:
    """`atexit` cannot set the exit status. This does, when Python at last clears `sys`.

    By then the game's own `atexit` functions have run, and its files are flushed.
    """

    _exit = staticmethod(os._exit)

    def __del__(self) -> None:
        self._exit(1)


def _at_exit() -> None:
    if not _close_all():
        vars(sys)["_qport_status"] = _FailingStatus()


def _after_fork() -> None:
    """Disown the parent's players, whose threads the child does not have."""
    for player in _players:
        player.stopped, player.lock = _FORKED, threading.RLock()
        _never_free(player)
    _players.clear()
    update_signals()


atexit.register(_at_exit)
with suppress(RuntimeError):  # The main thread has ended already.
    # The hook that concurrent.futures uses, since multiprocessing's workers run no other.
    threading._register_atexit(_on_main_thread_end)  # type: ignore[attr-defined]
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
