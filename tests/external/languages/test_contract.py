"""The protos are enough for other languages, and the page on writing a client is true."""

import json
import re
import subprocess

from websockets.sync.client import connect

from external.languages.driver import ROOT

PAGE = (ROOT / "docs" / "other-languages.md").read_text("utf-8")
# Types of the namespaces that C# and Unity projects import by default, which a message might be
# named after. Code that used both would have to spell out the namespace.
TAKEN_IN_CSHARP = {
    *("Action", "Array", "Buffer", "Environment", "Index", "Object", "Random", "Range", "Type"),
    *("Version", "List", "Queue", "Directory", "File", "Path", "Stream", "Task", "Timer"),
    *("Channel", "Metadata", "Method", "Server", "Status", "Event", "Grid", "Input", "Space"),
}


def shell(script, folder=ROOT):
    done = subprocess.run(
        ["bash", "-c", script],
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    )
    return done.stdout


def test_the_committed_go_code_is_what_the_proto_generates(tmp_path):
    client = ROOT / "clients" / "go"
    buf = ROOT / "clients" / "typescript" / "node_modules" / ".bin" / "buf"
    subprocess.run([buf, "generate", "--output", tmp_path], cwd=client, check=True)
    assert shell(f"diff --recursive --brief gen {client / 'gen'}", tmp_path) == "", (
        "The generated Go is stale. Run `make protos-languages` and commit the result."
    )


def test_the_committed_browser_file_is_what_the_sources_generate():
    bundled = shell("npm run --silent bundle", ROOT / "clients" / "typescript")
    is_current = bundled == (ROOT / "clients" / "browser" / "qport.js").read_text("utf-8")
    assert is_current, "qport.js is stale. Run `make protos-languages` and commit the result."


def test_csharp_generates_with_no_name_clash(tmp_path):
    (tmp_path / "protos").symlink_to(ROOT / "protos")
    [command] = re.findall(r"```sh\n(protoc .*?)\n```", PAGE, re.DOTALL)
    assert shell(f"{command} qport/v1/tables.proto", tmp_path) == ""

    code = "".join(path.read_text("utf-8") for path in tmp_path.glob("*.cs"))
    types = set(re.findall(r"public (?:\w+ )*(?:class|enum) (\w+)", code))
    assert {"LearnerServiceClient", "PlayRequest", "Algorithm"} <= types
    assert types & TAKEN_IN_CSHARP == set()
    # protoc adds an underscore to a property whose name is taken.
    assert re.findall(r"public .* (\w+_) \{", code) == []
    assert set(re.findall(r"^namespace (\S+)", code, re.MULTILINE)) == {"Qport.V1"}


def test_the_grpcurl_walk_through_prints_what_the_page_shows(server):
    session = "".join(re.findall(r"```console\n(.*?)```", PAGE, re.DOTALL))
    # A command goes on over its indented lines, and what follows is its output.
    steps = re.findall(r"^\$ (.*\n(?: .*\n)*)((?:[^$].*\n)*)", session, re.MULTILINE)
    assert len(steps) == session.count("$ ") > 0

    printed = shell("".join(f"{command}echo ---\n" for command, _ in steps)).split("---\n")
    for (command, shown), output in zip(steps, printed[:-1], strict=True):
        assert "".join(output.split()) == "".join(shown.split()), f"{command}{output}"


def test_the_websocket_exchange_gets_the_replies_that_the_page_shows(server):
    exchange = re.findall(r"^> (.*)\n< (.*)", PAGE, re.MULTILINE)
    assert exchange
    with connect(f"ws://{server.web_address}/v1", proxy=None) as door:
        for sent, shown in exchange:
            door.send(sent)
            assert cut_to(json.loads(shown), json.loads(door.recv())) == json.loads(shown)


def cut_to(shown, reply):
    """Keep only those fields of the reply that are shown."""
    if isinstance(shown, dict):
        return {name: cut_to(shown[name], reply[name]) for name in shown}
    if isinstance(shown, list):
        return [cut_to(*pair) for pair in zip(shown, reply, strict=True)]
    return reply
