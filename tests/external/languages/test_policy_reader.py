import json
import shutil
import subprocess

from external.languages.driver import ROOT
from support.playing import play

ASK = """
import { readFileSync } from "node:fs";
import { loadPolicy } from "./policy.js";
const file = JSON.parse(readFileSync("policy.json", "utf8"));
const policy = loadPolicy(file);
console.log(JSON.stringify(file.samples.map(({ observation }) => policy.stateOf(observation))));
"""


def test_the_typescript_reader_works_when_copied_alone(cli, server, table, tmp_path):
    play(table)
    cli("export", table, "--policy", "--output", tmp_path / "policy.json")
    shutil.copy(ROOT / "examples/policy.ts", tmp_path)
    (tmp_path / "package.json").write_text('{"type": "module"}')
    (tmp_path / "ask.js").write_text(ASK)
    compile_it = [ROOT / "clients/typescript/node_modules/.bin/tsc", "--strict", "policy.ts"]
    subprocess.run([*compile_it, "--module", "nodenext"], cwd=tmp_path, check=True)

    states = json.loads(subprocess.check_output(["node", "ask.js"], cwd=tmp_path))
    samples = json.loads((tmp_path / "policy.json").read_text("utf-8"))["samples"]
    assert states == [sample["state"] for sample in samples] != []
