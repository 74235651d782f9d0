"""Malmo's own client and schemas judge the stand-in and the bridge: `make test-agent-host`."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from qport.malmo import hunting, mission, wire
from qport.malmo.stand_in.launch import StandIn
from qport.malmo.task import Task

CLIFF = Path("examples/cliff.xml")
SOUTH, EAST, WEST = "movesouth 1", "moveeast 1", "movewest 1"
TO_THE_GOAL = [EAST, EAST, *[SOUTH] * 5, WEST, WEST]


def run(script, *arguments, input=None):
    command = [os.environ["AGENT_HOST_PYTHON"], Path(__file__).with_name(script), *arguments]
    done = subprocess.run(command, input=input, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def play(stand_in, tmp_path, loaded, commands):
    path = tmp_path / "mission.xml"
    path.write_text(wire.xml_line(loaded))
    port = stand_in.address.split(":")[1]
    seen = json.loads(run("agent.py", path, port, *commands).splitlines()[-1])
    assert not seen["running"]
    return seen


def mission_init(loaded):
    ports = {"MissionControl": 40001, "Observations": 40002, "Rewards": 40003}
    mod = ("127.0.0.1", 40000)
    return wire.mission_init(loaded, version="0.38.0", mod=mod, host=mod[0], ports=ports)


@pytest.fixture(scope="module")
def stand_in():
    with StandIn("--malmo-version", "0.38.0", "--fault", "split-frames", "--fault-rate", 1) as it:
        yield it


def test_agent_host_walks_the_cliff_and_is_paid_the_final_reward(stand_in, tmp_path):
    seen = play(stand_in, tmp_path, mission.load(CLIFF), TO_THE_GOAL)
    assert seen["began"]
    assert seen["errors"] == []
    assert seen["reward"] == 91
    places = {(each["XPos"], each["ZPos"]) for each in seen["observations"] if "XPos" in each}
    assert {(0.5, 0.5), (2.5, 0.5), (2.5, 5.5)} <= places
    assert run("validate.py", "MissionEnded.xsd", input=seen["control"][-1]) == ""


def test_agent_host_summons_barroth_and_is_killed_by_it(stand_in, tmp_path):
    commands = ["chat /summon mhfc:barroth", *["tp 21 4 30"] * 100]
    hunt = mission.load(hunting.MISSION)
    hunt.insert(1, wire.parse_xml("<ModSettings><MsPerTick>5</MsPerTick></ModSettings>"))
    seen = play(stand_in, tmp_path, hunt, commands)
    assert seen["errors"] == []
    assert {"hunter", "barroth"} == {each["name"] for each in seen["observations"][-1]["entities"]}
    assert "PLAYER_DIED" in seen["control"][-1]


def test_agent_host_sees_a_failed_mission_as_an_error(tmp_path):
    flags = ["--malmo-version", "0.38.0", "--fault", "failed-mission", "--fault-rate", 1]
    with StandIn(*flags, "--seed", 2) as failing:
        seen = play(failing, tmp_path, mission.load(CLIFF), [])
    assert wire.read_control(seen["control"][-1]).failed
    assert "Mission ended abnormally" in "".join(seen["errors"])


def test_the_hunt_and_its_request_fit_the_schemas():
    assert run("validate.py", "Mission.xsd", input=hunting.MISSION.read_text()) == ""
    request = mission_init(mission.load(hunting.MISSION))
    assert run("validate.py", "MissionInit.xsd", input=request) == ""


def test_every_producer_that_the_bridge_can_add_fits_the_schemas():
    keys = ["LineOfSight.type", "cell", "Chat", "Hotbar_0_item", "InventorySlot_0_size"]
    task = Task(CLIFF, [*keys, "entities", "floor3x3"], [], None)
    assert run("validate.py", "MissionInit.xsd", input=mission_init(task.mission)) == ""


def test_the_schemas_can_refuse():
    request = mission_init(mission.load(hunting.MISSION)).replace("sea_lantern", "lantern")
    assert "lantern" in run("validate.py", "MissionInit.xsd", input=request)
