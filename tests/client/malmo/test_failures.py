"""Failures that last. Each wait ends, with a message that names the cause."""

import socket
import socketserver
import threading
from contextlib import ExitStack, contextmanager

import pytest

from qport import QportError
from qport.hunt.hunters import SIX_STATE
from qport.malmo import hunting, wire
from qport.malmo.minecraft import Minecraft
from qport.malmo.mission import TIME_UP
from qport.malmo.session import GRACE_TICKS, STREAMS, Ignored, Timeouts
from qport.malmo.stand_in.playing import frame
from qport.malmo.task import Task
from qport.malmo.task_env import TaskEnv

GREETING = frame("MALMOERRORVERSIONMISMATCH (expected MALMO_REQUEST_CLIENT:0.37.0: - check)")
OK = frame("MALMOOK")


def env_for(address, path, observe=(), actions=(), **timeouts):
    host, port = address.split(":")
    minecraft = Minecraft(host, int(port), Timeouts(**timeouts))
    return TaskEnv(minecraft, Task(path, observe, actions, None), 5)


@contextmanager
def scripted_mod(answer, greeting=GREETING):
    """A mod that answers each mission with `answer(request, sockets)`."""

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            line = self.rfile.readline()
            asked = line.startswith(b"<")
            self.wfile.write(answer(wire.parse_xml(line), sockets) if asked else greeting)

    with ExitStack() as sockets, socketserver.TCPServer(("127.0.0.1", 0), Handler) as mod:
        threading.Thread(target=mod.serve_forever, args=(0.01,)).start()
        try:
            yield f"127.0.0.1:{mod.server_address[1]}"
        finally:
            mod.shutdown()


def calling_back(*messages, streams=None):
    """Start the mission, then send each (stream, bytes) and fall silent. Fills `streams`."""
    streams = {} if streams is None else streams

    def answer(request, sockets):
        commands = sockets.enter_context(socket.create_server(("127.0.0.1", 0)))
        request.find(".//ClientCommandsPort").text = str(commands.getsockname()[1])
        for stream in STREAMS:
            address = "127.0.0.1", int(request.findtext(f".//Agent{stream}Port"))
            streams[stream] = sockets.enter_context(socket.create_connection(address))
        for stream, data in (("MissionControl", frame(wire.xml_line(request))), *messages):
            streams[stream].sendall(data)
        return OK

    return answer


def test_a_port_where_nothing_listens_is_reported_at_once(cli, server):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        result = cli("malmo", "--monster", "zombie", "--minecraft", address, fails=True)
    assert "connection refused" in result.stderr
    assert '"MCP:"' in result.stderr


@pytest.mark.parametrize(
    ("greeting", "cause"), [(b"", "gave no answer.*-env"), (b"HTTP/1.1 400", "not start a Malmo")]
)
def test_a_program_that_is_not_the_classic_mod_is_named_as_such(greeting, cause):
    with scripted_mod(None, greeting) as address, pytest.raises(QportError, match=cause):
        Minecraft("127.0.0.1", int(address.split(":")[1])).greet()


def test_a_mod_that_stays_busy_is_given_up(cliff):
    with (
        scripted_mod(lambda *_: frame("MALMOBUSY")) as address,
        pytest.raises(QportError, match=r"started no mission in 0\.1 s: it is busy"),
    ):
        env_for(address, cliff(), away=0.1).reset()


def test_a_mod_that_cannot_call_back_points_to_nat(cliff):
    with scripted_mod(lambda *_: OK) as address, pytest.raises(QportError, match="NAT"):
        env_for(address, cliff(), call_back=0.1).reset()


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (("Observations", frame("{}")), "stopped sending observations"),
        (("Observations", frame("\x1b[2J")), r"unreadable message, '\\x1b"),
        (("Observations", frame("[1]")), "unreadable"),
        (("Rewards", frame("0:NaN")), "unreadable"),
        (("MissionControl", frame('<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>')), "unreadable"),
        (("Observations", b"\xff\xff\xff\xff"), "not start a Malmo message"),
    ],
)
def test_silence_and_garbage_break_the_mission(cliff, message, cause):
    with scripted_mod(calling_back(message)) as address, pytest.raises(QportError, match=cause):
        env_for(address, cliff(), silence=0.1, quit=0).reset()


def test_a_time_limit_that_falls_as_the_player_dies_does_not_hide_the_death(cliff):
    alive, dead = (frame(f'{{"XPos": 0, "ZPos": 0, "Life": {life}}}') for life in (20, 0))
    time_up = f"<Status>ENDED</Status><HumanReadableStatus>{TIME_UP}</HumanReadableStatus>"
    streams = {}
    with scripted_mod(calling_back(("Observations", alive), streams=streams)) as address:
        env = env_for(address, cliff(), actions=["wait"], quit=0)
        session = env._minecraft.start(env._mission, lambda session: session)
        streams["Observations"].sendall(dead)
        streams["MissionControl"].sendall(frame(f"<MissionEnded>{time_up}</MissionEnded>"))
        *_, terminated, truncated, _ = env.play(session, 0)
        session.close()
    assert (terminated, truncated) == (True, False)


def test_the_stand_in_and_minecraft_share_no_default_table(cli, server, stand_in):
    with scripted_mod(None) as real:
        both = "--minecraft", real, "--minecraft", stand_in.address
        assert "name the --table" in cli("malmo", "--monster", "zombie", *both, fails=True).stderr
        minecraft = Minecraft("127.0.0.1", int(real.split(":")[1]))
        assert not minecraft.greet().stand_in
    minecraft.port = int(stand_in.address.split(":")[1])
    with pytest.raises(QportError, match="has changed between the stand-in and the real game"):
        minecraft.greet()


def test_a_key_that_never_comes_is_reported_with_those_that_do(stand_in, cliff):
    with pytest.raises(QportError, match=r"lack 'xpos'; they have .*XPos"):
        env_for(stand_in.address, cliff(), observe=["xpos"], grace=0).reset()


def test_a_command_that_the_mod_ignores_is_reported(stand_in, cliff):
    with env_for(stand_in.address, cliff(), actions=["movenorht 1"]) as env:
        env.reset()
        with pytest.raises(QportError, match=r"ignored a command in .*movenorht"):
            env.step(0)


def test_the_stand_in_echoes_no_discrete_move_by_zero(stand_in, cliff):
    with env_for(stand_in.address, cliff(), grace=0) as env:
        env.reset()
        with pytest.raises(Ignored):
            env._session.act(["move 0"], 1)


def test_a_decision_that_comes_seconds_late_abandons_the_episode(stand_in, cliff):
    with env_for(stand_in.address, cliff(), grace=0) as env:
        env.reset()
        for _ in range(GRACE_TICKS + 1):
            env._session.next_tick()
        assert env.step(0)[4] == {"abandoned": True}


def test_a_missing_monster_mod_points_to_the_zombie(stand_in, monkeypatch):
    absent = hunting.QUARRIES["barroth"]._replace(entity="nobody:barroth")
    monkeypatch.setitem(hunting.QUARRIES, "barroth", absent)
    monkeypatch.setattr("qport.malmo.minecraft.FIRST_TRIES", 1)
    host, port = stand_in.address.split(":")
    with pytest.raises(QportError, match=r"no barroth appeared.*--monster zombie"):
        hunting.HuntEnv(Minecraft(host, int(port)), "barroth", SIX_STATE).reset()
