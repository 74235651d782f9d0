"""The dashboard as tables, clients and the server itself come and go."""

import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

import qport
from support.browser import served
from support.harness import frozen
from support.page import SCORES, figure, shows_data

ROOT = Path(__file__).parents[3]


def test_stopped_or_frozen_server_shows_and_the_page_recovers(start_server, open_dashboard):
    server = start_server()
    server.open("maze", learning_rate=1)
    server.update("maze", 0, 0, 1, game_id=1)
    page = open_dashboard()
    expect(figure(page, "steps")).to_have_text("1")
    with server.play("maze", run={"id": 1, "game": "walker"}) as stream:
        stream.step(features=[0])
        expect(page.locator(".live")).to_have_count(1)
        with frozen(server):
            # Only a deadline says this. The connection's own keepalive takes 40 seconds.
            expect(page.get_by_role("alert")).to_contain_text("does not answer", timeout=25_000)
            expect(page.locator(".live")).to_have_count(0)
            expect(page.locator("#clients")).to_have_text("Unknown.")
        expect(page.locator("#clients")).to_contain_text("walker")
    server.kill()
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    server.start()
    server.update("maze", 1, 1, 5, game_id=1)
    expect(page.get_by_role("alert")).to_be_hidden()
    expect(figure(page, "steps")).to_have_text("2")
    shows_data(page, SCORES, "y", [1, 5])


def test_focus_stays_as_tables_come_and_a_deleted_one_is_named(start_server, open_dashboard, cli):
    server = start_server()
    server.open("maze")
    page = open_dashboard()
    page.get_by_role("link", name="maze").focus()
    server.open("arena")
    expect(page.locator("#tables a").first).to_contain_text("arena")
    expect(page.get_by_role("link", name="maze")).to_be_focused()
    for table in "arena", "maze":
        cli("delete", table, "--yes")
    expect(page.get_by_role("alert")).to_have_text('Table "maze" was deleted.')
    expect(page.locator("#welcome")).to_be_visible()
    assert "`" not in page.locator("body").inner_text()


@pytest.mark.parametrize("width", [1280, 390])
def test_chosen_table_and_any_message_are_in_view(server, table, open_dashboard, cli, width):
    names = [f"{table}-{number:02}" for number in range(20)]
    for name in names:
        server.open(name)
        server.update(name, 0, 0, 1, game_id=1)
    page = open_dashboard(names[0], width=width)
    expect(page.locator("#name")).to_be_in_viewport()
    page.locator("#states td").first.scroll_into_view_if_needed()
    if width < 800:
        page.get_by_role("button", name="Tables").click()
    page.get_by_role("link", name=names[-1]).click()
    expect(page.locator("#name")).to_have_text(names[-1])
    expect(page.locator("#name")).to_be_in_viewport()
    page.locator("#states td").first.scroll_into_view_if_needed()
    assert page.evaluate("scrollY > 0 && document.documentElement.scrollWidth <= innerWidth")
    with frozen(server):
        expect(page.get_by_role("alert")).to_be_in_viewport(ratio=1)


def test_first_screens_programs_run(start_server, open_dashboard, browser, tmp_path):
    server = start_server()
    page = open_dashboard()
    expect(page.locator("#welcome")).to_be_visible()
    python, godot, script = page.locator("pre").all_text_contents()
    # The engine's own tests run the guide's script.
    assert godot in (ROOT / "docs" / "godot.md").read_text("utf-8")

    subprocess.run([sys.executable, "-c", python], check=True)
    expect(figure(page, "episodes")).to_have_text("50")
    expect(page.locator("#welcome")).to_be_hidden()

    door = f'{{ server: "ws://{server.web_address}/v1", features'
    (tmp_path / "index.html").write_text(script.replace("{ features", door))
    (tmp_path / "qport.js").write_bytes((ROOT / "clients" / "browser" / "qport.js").read_bytes())
    with served(tmp_path) as url, browser.new_page() as game:
        game.goto(url)
        page.get_by_role("link", name="maze").click()
        expect(page.locator("#name")).to_have_text("maze")
        expect(figure(page, "episodes")).to_have_text("50")


def test_server_with_tls_and_a_token(start_server, open_dashboard, monkeypatch):
    invite = start_server("--secure", "localhost").data / "access" / "invite"
    monkeypatch.setenv("QPORT_CA", str(invite / "ca.pem"))
    monkeypatch.setenv("QPORT_TOKEN", token := (invite / "token").read_text())
    with qport.Agent("maze", features={"x": 2}, actions=["go"]) as agent:
        agent.act(0)
        agent.end(4)
    page = open_dashboard()
    shows_data(page, SCORES, "y", [4])
    expect(page.locator("#policy .heatmap-label").first).to_have_text("go")
    assert token not in page.content() + page.url

    monkeypatch.setenv("QPORT_TOKEN", "not-the-token")
    expect(open_dashboard().get_by_role("alert")).to_contain_text("token is not this server's")
