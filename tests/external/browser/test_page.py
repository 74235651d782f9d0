"""The dashboard's page, in a real browser."""

import re

from playwright.sync_api import expect

import qport
from qport_api.v1 import learner_pb2 as pb

MARKUP = "<script>ran=1</script><img src onerror=ran=1><b>&lt;%{z}"


def figure(page, name):
    return page.locator("#figures div", has=page.get_by_text(name, exact=True)).locator("dd")


def shows_data(page, chart, field, expected):
    page.wait_for_function(
        """([chart, field, expected]) => JSON.stringify(expected) ===
            JSON.stringify(document.querySelector(chart)?.data?.[0][field])""",
        arg=[chart, field, expected],
    )


def test_corridor_shows_its_figures_curves_and_policy(server, table, cli, open_dashboard):
    played = cli("corridor", "--table", table, "--episodes", 300, "--seed", 1, "--json").json
    page = open_dashboard(table)
    expect(figure(page, "steps")).to_have_text(f"{played['steps']:,}")
    expect(page.locator("#curves figcaption")).to_have_text(["score", "steps"])
    expect(page.locator("#curves .js-line")).to_have_count(4)
    expect(page.locator("#policy .heatmap-label")).to_have_text(["right"] * 8)
    expect(page.locator(".finding")).to_have_count(0)


def test_map_shows_a_tie_as_a_tie(server, table, open_dashboard):
    server.open(table, {"cell": 3})
    for cell, rewards in enumerate([(1, 2), (1, 1), (2, 1)]):
        for action, reward in enumerate(rewards):
            server.update(table, cell, action, reward)
    page = open_dashboard(table)
    expect(page.locator("#policy .heatmap-label")).to_have_text(["right", "tie", "left"])
    expect(page.locator("#legend span")).to_have_text(["left", "right", "tie"])
    hover = page.evaluate("document.querySelector('#policy').data[0].hovertext[0][1]")
    assert "A tie: <b>left, right</b>" in hover


def test_page_follows_a_client_as_it_plays(server, table, open_dashboard):
    server.open(table)
    page = open_dashboard(table)
    expect(page.locator("#curves-note")).to_contain_text("no episodes yet")
    with server.play(table, run=pb.Run(id=1, game="maze")) as stream:
        client = page.locator("#clients .row", has_text="maze")
        stream.step(features=[0])
        stream.step(features=[1], rewards=[3], terminated=[True])
        expect(client).to_contain_text(f"trains {table}")
        shows_data(page, "#curves .js-plotly-plot", "y", [3])
        while not re.search(r" [1-9][\d,.]* obs/s", client.inner_text()):
            stream.step(features=[0])
    expect(client).to_have_count(0)


def test_any_two_features_and_any_run_can_be_picked(server, table, open_dashboard):
    made = {"features": {"x": 2, "y": 2, "z": [0.5]}, "actions": ["go"], "learning_rate": 1}
    for evaluate, plays in [
        (False, {(0, 0, 0): 2, (0, 0, 1): 4, (1, 1, 1): 9}),
        (True, {(0, 0, 0): 7}),
    ]:
        with qport.Agent(table, evaluate=evaluate, **made) as agent:
            for state, reward in plays.items():
                agent.act(state)
                agent.end(reward)
    page = open_dashboard(table)
    shows_data(page, "#values", "z", [[3, None], [None, 9]])
    page.get_by_label("Up").select_option("z")
    shows_data(page, "#values", "z", [[2, None], [4, 9]])
    expect(page.locator("#values .ytick")).to_have_text(["< 0.5", ">= 0.5"])
    for where, note in [
        ("why=1", "not a condition"),
        ("y>1", "No visited"),
        ("y=0, x<5", "averaged"),
    ]:
        page.get_by_label("Where").fill(where)
        page.keyboard.press("Enter")
        expect(page.locator("#map-note")).to_contain_text(note)
    shows_data(page, "#values", "z", [[2, None], [4, None]])

    shows_data(page, "#curves .js-plotly-plot", "y", [2, 4, 9])
    page.get_by_label("Episodes").select_option(label="evaluations")
    shows_data(page, "#curves .js-plotly-plot", "y", [7])


def test_names_stay_text(server, table, open_dashboard):
    server.open(table, {MARKUP: 2}, [MARKUP])
    with server.play(table, run=pb.Run(id=1, game=MARKUP)) as stream:
        stream.step(features=[0] * 1_000)
        figures = [pb.Figure(name=MARKUP, values=[1] * 1_000)]
        stream.step(features=[0] * 1_000, terminated=[True] * 1_000, figures=figures)
    with server.play(table, run=pb.Run(id=1, game=MARKUP), evaluate=True) as stream:
        stream.step(features=[0])
        page = open_dashboard(table)
        page.locator("#policy .heatmap-label").hover(force=True)
        places = ["#clients", "#findings", "#selection", "#across", "#curves", "#legend"]
        drawn = ["#policy .g-xtitle", "#policy .heatmap-label", "#policy .hovertext"]
        for place in places + drawn:
            expect(page.locator(place)).to_contain_text(MARKUP)
    assert page.evaluate("window.ran") is None
    assert page.locator("body img, body script").count() == 0


def test_findings_and_map_follow_the_table_that_is_picked(server, table, open_dashboard):
    server.open(table)
    server.update(table, 0, 0, 1)
    server.open(f"{table}-keyed", {})
    with server.play(f"{table}-keyed") as stream:
        for _ in range(2):
            stream.step(keys=["a", "b"] * 500)
    page = open_dashboard(table)
    expect(page.locator("#policy")).to_be_visible()
    page.get_by_role("link", name=f"{table}-keyed").click()
    expect(page.locator(".finding")).to_contain_text("The reward never varies")
    expect(page.locator("#map-note")).to_contain_text("Keys have no axes")
    page.go_back()
    expect(page.locator("#name")).to_have_text(table)
    expect(page.locator("#policy")).to_be_visible()
    expect(page.locator(".finding")).to_have_count(0)


def test_page_recovers_when_the_server_restarts(start_server, open_dashboard, cli):
    server = start_server()
    page = open_dashboard()
    expect(page.locator("#nothing")).to_contain_text("no tables yet")
    server.open("maze", learning_rate=1)
    server.update("maze", 0, 0, 1, game_id=1)
    expect(figure(page, "steps")).to_have_text("1")
    server.kill()
    expect(page.get_by_role("alert")).to_be_visible()
    server.start()
    server.update("maze", 1, 1, 5, game_id=1)
    expect(page.get_by_role("alert")).to_be_hidden()
    expect(figure(page, "steps")).to_have_text("2")
    shows_data(page, "#curves .js-plotly-plot", "y", [1, 5])
    cli("delete", "maze", "--yes")
    expect(page.locator("#nothing")).to_contain_text("no tables yet")
