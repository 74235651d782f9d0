"""The guide's game and the example, with clients/browser/qport.js."""

import re
from itertools import accumulate
from pathlib import Path
from textwrap import dedent

import pytest

from qport_api.v1 import learner_pb2 as pb
from qport_api.v1.web_pb2 import WebResponse
from support.browser import served

ROOT = Path(__file__).parents[3]
CLIENT = ROOT / "clients" / "browser"
GUIDE = (ROOT / "docs" / "browser.md").read_text("utf-8")
[PADDLE] = map(dedent, re.findall(r"```html\n(.*?) *```", GUIDE, re.DOTALL))
# Seeds the page, lets its frames come at once, and notes whether each of `balls` was caught.
WATCH_PADDLE = """(balls) => {
  let seed = 1, drawn = [];
  Math.random = () => (seed = (seed * 16807) % 2147483647) / 2147483647;
  window.caught = [];
  CanvasRenderingContext2D.prototype.fillRect = (x, y, width) => drawn.push([x + width / 2, y]);
  window.requestAnimationFrame = (next) => {
    const [[ball, fallen], [paddle]] = drawn.splice(0);
    if (fallen === 285) caught.push(Math.abs(ball - paddle) < 45);
    if (caught.length < balls) next();
  };
}"""


@pytest.fixture
def page(browser):
    """A page that must raise no script error. It does not know the test servers' authorities."""
    page, faults = browser.new_page(ignore_https_errors=True), []
    page.set_default_timeout(240_000)
    page.on("pageerror", lambda error: faults.append(error))
    yield page
    page.close()
    assert faults == []


def write_game(folder, server, html=PADDLE):
    """Follow the guide, but for the client's default address, which becomes the test server's."""
    client = (CLIENT / "qport.js").read_text("utf-8")
    assert "127.0.0.1:8052" in client
    (folder / "qport.js").write_text(client.replace("127.0.0.1:8052", server.web_address), "utf-8")
    (folder / "index.html").write_text(html, "utf-8")


def catches(page, folder, balls):
    page.add_init_script(f"({WATCH_PADDLE})({balls})")
    with served(folder) as url:
        page.goto(url)
        page.wait_for_function(f"caught.length === {balls}", polling=100)
    return page.evaluate("caught")


def test_the_guides_paddle_learns_in_a_minutes_frames_and_ships(page, start_server, cli, tmp_path):
    server = start_server()
    features = dict.fromkeys(["paddle", "ball", "fallen"], float)
    server.open("catcher", features, ["left", "stay", "right"], seed=1)
    write_game(tmp_path, server)
    caught = catches(page, tmp_path, balls=180)
    assert sum(caught[:10]) < 7
    assert sum(caught[-30:]) > 20

    cli("export", "catcher", "--policy", "--output", tmp_path / "catcher.policy.json")
    server.stop()
    [(loading, acting)] = re.findall(r"```js\n(.*)\n(.*)\n```", GUIDE)
    shipped = re.sub(".*Agent.open.*", loading, re.sub(".*agent.act.*", acting, PADDLE))
    write_game(tmp_path, server, re.sub(".*agent.end.*", "", shipped))
    assert sum(catches(page, tmp_path, balls=30)) > 20


def test_a_page_opened_as_a_file_is_turned_away_and_told_why(page, server, table, tmp_path):
    write_game(tmp_path, server, PADDLE.replace('"catcher"', f'"{table}"'))
    with page.expect_console_message(lambda line: line.type == "warning") as warned:
        page.goto((tmp_path / "index.html").as_uri())
    assert "serve the page from localhost" in warned.value.text


def test_a_page_says_why_it_waits_for_a_server_that_cannot_store(page, server, tmp_path):
    full = pb.Refusal(code="UNAVAILABLE", reason=pb.REASON_CANNOT_STORE, message="Disk full.")
    reply = WebResponse(refusal=full).SerializeToString()
    page.route_web_socket("**/v1", lambda door: door.on_message(lambda _: door.send(reply)))
    write_game(tmp_path, server)
    with served(tmp_path) as url:
        with page.expect_console_message(lambda line: line.type == "warning") as warned:
            page.goto(url)
        assert warned.value.text == "qport is waiting: Disk full."


def test_a_secured_server_takes_the_token_over_tls(page, start_server):
    server = start_server("--secure", "localhost")
    token = (server.data / "access" / "invite" / "token").read_text()
    play = """([server, token]) => qport.Agent.open("t", { actions: ["go"], server, token })
      .then((agent) => agent.act("start")).catch((error) => error.reason)"""
    with served(CLIENT) as url:
        page.route("**/racers/main.js", lambda route: route.abort())
        page.goto(url)
        door = f"wss://{server.web_address}/v1"
        assert page.evaluate(play, [door, "x" * 30]) == "REASON_BAD_TOKEN"
        assert page.evaluate(play, [door, token]) == "go"


def test_the_racers_learn_within_a_minutes_steps(page, server, table):
    with served(CLIENT) as url:
        page.goto(f"{url}?server=ws://{server.web_address}/v1&table={table}")
        page.click("#fast")
        page.wait_for_function("+steps.value.replace(',', '') > 60 * 15 * 16")
    [run] = server.runs(table)
    crashed = list(run.terminated)
    # The page plays on, so count only the episodes of its first 12,000 steps.
    episodes = sum(steps < 12_000 for steps in accumulate(run.steps))
    assert all(crashed[:30])
    assert sum(crashed[episodes - 30 : episodes]) < 15
