import json
import subprocess
from pathlib import Path

import pytest

from qport.rpc.session import Session, SessionConfig
from support.playing import ACTIONS, FEATURES, MASKS, observations, play

ROOT = Path(__file__).parents[3]
ASK = """
import { readFileSync } from "node:fs";
import { loadPolicy } from "./policy.js";
const policy = loadPolicy(JSON.parse(readFileSync("policy.json", "utf8")));
const answers = JSON.parse(readFileSync(0, "utf8")).map(({ observation, legal }) => ({
  state: policy.stateOf(observation),
  probabilities: policy.probabilities(observation, legal),
  actions: Array.from({ length: 1000 }, (_, at) => policy.act(observation, legal, at / 1000)),
}));
console.log(JSON.stringify(answers));
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reader")
    (folder / "package.json").write_text('{"type": "module"}')
    (folder / "policy.ts").write_bytes((ROOT / "examples/policy.ts").read_bytes())
    (folder / "ask.js").write_text(ASK)
    compiler = ROOT / "clients/typescript/node_modules/.bin/tsc"
    subprocess.run(
        [compiler, "--strict", "--module", "nodenext", "policy.ts"], cwd=folder, check=True
    )
    return folder


@pytest.mark.parametrize(
    ("features", "learner"),
    [(FEATURES, "q-learning"), ({}, "q-learning"), (FEATURES, "policy-gradient")],
)
def test_typescript_reader_answers_as_the_server_does(
    cli, folder, server, table, features, learner
):
    play(table, features, learner=learner)
    cli("export", table, "--policy", "--output", folder / "policy.json", "--overwrite")
    samples = json.loads((folder / "policy.json").read_text("utf-8"))["samples"]
    questions = samples + [
        {"observation": seen, "legal": legal or ACTIONS}
        for seen in observations(features)
        for legal in MASKS
    ]
    asked = json.dumps(questions).encode()
    answers = json.loads(subprocess.check_output(["node", "ask.js"], input=asked, cwd=folder))
    assert [answer["state"] for answer in answers[: len(samples)]] == [s["state"] for s in samples]
    with Session(SessionConfig(table=table, features=features, actions=ACTIONS)) as session:
        for question, answer in zip(questions, answers, strict=True):
            expected = list(session.best(question["observation"], question["legal"]).probabilities)
            assert answer["probabilities"] == pytest.approx(expected, abs=1e-12)
            shares = [answer["actions"].count(action) / 1000 for action in ACTIONS]
            assert shares == pytest.approx(expected, abs=0.002)
            assert set(answer["actions"]) <= set(question["legal"])
