"""Plays one mission with Malmo's own AgentHost, and prints what it saw as JSON.

Runs on Python 3.10: agent.py MISSION.xml PORT [COMMAND...]
"""

import json
import sys
import time
from pathlib import Path

import malmo  # noqa: F401 (it tells MalmoPython where the schemas are)
import MalmoPython


def main(path, port, *commands):
    host, pool = MalmoPython.AgentHost(), MalmoPython.ClientPool()
    pool.add(MalmoPython.ClientInfo("127.0.0.1", int(port)))
    host.setObservationsPolicy(MalmoPython.ObservationsPolicy.KEEP_ALL_OBSERVATIONS)
    mission = MalmoPython.MissionSpec(Path(path).read_text(), True)
    host.startMission(mission, pool, MalmoPython.MissionRecordSpec(), 0, "proof")
    seen = {"observations": [], "reward": 0, "errors": [], "control": []}
    waiting, next_command = list(commands), 5
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        state = host.getWorldState()
        seen["observations"] += [json.loads(each.text) for each in state.observations]
        seen["reward"] += sum(each.getValue() for each in state.rewards)
        seen["errors"] += [each.text for each in state.errors]
        seen["control"] += [each.text for each in state.mission_control_messages]
        if (
            any("<MissionEnded" in text for text in seen["control"])
            and not state.is_mission_running
        ):
            break
        if waiting and len(seen["observations"]) >= next_command:
            host.sendCommand(waiting.pop(0))
            next_command = len(seen["observations"]) + 5
        time.sleep(0.01)
    print(
        json.dumps(seen | {"began": state.has_mission_begun, "running": state.is_mission_running})
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
