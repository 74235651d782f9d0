"""The dashboard's page, in a real browser."""

import re
from itertools import product

from playwright.sync_api import expect

import qport
from qport_api.display import UNREACHED_EDGE
from qport_api.v1 import learner_pb2 as pb
from support.episodes import record_run
from support.harness import eventually
from support.page import SCORES, figure, shows_data

MARKUP = "<script>ran=1</script><img src onerror=ran=1><b>&lt;%{z}"


def test_corridor_shows_its_figures_curves_and_policy(server, table, cli, open_dashboard):
    played = cli("corridor", "--table", table, "--episodes", 300, "--seed", 1, "--json").json
    page = open_dashboard(table)
    expect(figure(page, "steps")).to_have_text(f"{played['steps']:,}")
    expect(page.locator("#curves figcaption")).to_have_text(["score", "steps"])
    expect(page.locator("#curves .js-line")).to_have_count(2)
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
        shows_data(page, SCORES, "y", [3])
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
        ("why=1", 'as in "x>=1 and z<3"'),
        ("y=0 and x<5", "averaged"),
    ]:
        page.get_by_label("Where").fill(where)
        page.keyboard.press("Enter")
        expect(page.locator("#map-note")).to_contain_text(note)
    shows_data(page, "#values", "z", [[2, None], [4, None]])
    page.get_by_label("Where").fill("y>1")
    page.keyboard.press("Enter")
    expect(page.locator("#states-title")).to_have_text("No state matches.")

    shows_data(page, SCORES, "y", [2, 4, 9])
    page.get_by_label("Show").select_option(label="evaluations")
    shows_data(page, SCORES, "y", [7])


def test_names_stay_text(server, table, open_dashboard):
    server.open(table, {MARKUP: 2}, [MARKUP])
    with server.play(table, run=pb.Run(id=1, game=MARKUP)) as stream:
        stream.step(features=[0] * 1_000)
        figures = [pb.Figure(name=MARKUP, values=[1] * 1_000)]
        stream.step(features=[0] * 1_000, terminated=[True] * 1_000, figures=figures)
    with server.play(table, run=pb.Run(id=1, game=MARKUP), evaluate=True) as stream:
        stream.step(features=[0])
        page = open_dashboard(table)
        places = ["#clients", "#findings", "#curves-form", "#policy-form", "#curves", "#legend"]
        for place in [*places, "#states"]:
            expect(page.locator(place)).to_contain_text(MARKUP)
        expect(page.locator("#policy .g-xtitle")).to_contain_text(MARKUP[:39])

        def tooltip():
            # A map that is drawn under a resting pointer shows none.
            for x in 61, 60:
                page.locator("#policy").hover(position={"x": x, "y": 30})
            return page.locator("#policy .hovertext").all_text_contents()

        assert MARKUP in eventually(tooltip)[0]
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
    expect(page.locator("#policy")).to_be_hidden()
    page.go_back()
    expect(page.locator("#name")).to_have_text(table)
    expect(page.locator("#policy")).to_be_visible()
    expect(page.locator("#findings")).to_have_text(re.compile("^There is too little play"))


def test_finding_shows_its_command_as_code(server, table, open_dashboard):
    for run, reward in enumerate([1, 5], 1):
        record_run(server, table, [reward, reward + 1] * 500, run=run)
    page = open_dashboard(table)
    expect(page.locator(".finding code").last).to_contain_text(f"qport rollback {table}")


def test_keyed_table_lists_its_states_and_searches_them(server, table, open_dashboard):
    server.open(table, {}, ["a1", "b1"], learning_rate=1)
    for key, action, reward in [("X..", 1, 3), ("X..", 1, 3), (".XO", 0, -2)]:
        server.update(table, key, action, reward)
    page = open_dashboard(table)
    rows = page.locator("#states tr")
    expect(rows.nth(0).locator("th")).to_have_text(["key", "best", "visits", "a1", "b1"])
    expect(rows.nth(1).locator("td")).to_have_text(["X..", "b1", "2", "\N{EN DASH}", "3"])
    page.get_by_label("Search").press_sequentially("XO")
    expect(page.locator("#states .key")).to_have_text([".XO"])
    expect(page.get_by_label("Search")).to_be_focused()


def test_policy_gradient_shows_each_actions_probability(server, table, open_dashboard):
    server.open(table, {"cell": 2}, algorithm=pb.ALGORITHM_POLICY_GRADIENT)
    for action, reward in [(0, 1), (1, -1)]:
        server.update(table, 0, action, reward, game_id=1)
    left, right = (f"{chance:.0%}" for chance in server.select(table, 0).probabilities)
    page = open_dashboard(table)
    expect(page.locator("#states td")).to_have_text(["0", "left", "2", left, right])
    drawn = page.wait_for_function("document.querySelector('#policy').data?.[0]?.hovertext[0][0]")
    hover = drawn.json_value()
    assert f"<b>left</b> {left}<br><b>right</b> {right}" in hover and "best in" not in hover


def test_map_opens_on_the_features_that_matter(server, table, open_dashboard):
    features = {"ignored": [UNREACHED_EDGE], "idle": 2, "x, y": 2, "z": 2}
    server.open(table, features, learning_rate=1)
    for idle, x, z, action in product((0, 1), repeat=4):
        server.update(table, [0, idle, x, z], action, action == x * z)
    page = open_dashboard(table)
    expect(page.locator("#policy .g-xtitle, #policy .g-ytitle")).to_have_count(2)
    assert {page.get_by_label(axis).input_value() for axis in ("Across", "Up")} == {"x, y", "z"}
    expect(page.get_by_label("Across").locator("option")).to_have_text(["idle", "x, y", "z"])
    page.get_by_label("Where").fill("x, y=1, z=0")
    page.keyboard.press("Enter")
    expect(page.locator("#states-title")).to_have_text("2 states")


def test_numbered_states_are_listed_and_never_merged_unannounced(server, table, open_dashboard):
    server.open(table, {"state": 500})
    server.update(table, 77, 0, 1)
    server.open(f"{table}-grid", {"x": 500, "y": 2})
    server.update(f"{table}-grid", [77, 0], 0, 1)
    page = open_dashboard(table)
    expect(page.locator("#map-note code")).to_have_text("state=0..99")
    expect(page.locator("#states td").first).to_have_text("77")
    expect(page.locator("#policy")).to_be_hidden()
    page.get_by_label("Where").fill("state=0..99")
    page.keyboard.press("Enter")
    expect(page.locator("#policy")).to_be_visible()
    page.get_by_role("link", name=f"{table}-grid").click()
    expect(page.locator("#map-note")).to_contain_text("merges up to 5 values of x")


def test_twenty_actions_with_long_names_can_be_told_apart(server, table, open_dashboard):
    actions = [f"swing the great sword in way {number}" for number in range(20)]
    server.open(table, {"x": 5, "y": 4}, actions)
    for action in range(20):
        server.update(table, divmod(action, 4), action, 1)
    page = open_dashboard(table)
    legend = page.locator("#legend span")
    expect(legend).to_have_text([f"{number} {name}" for number, name in enumerate(actions)])
    assert len(set(legend.evaluate_all("all => all.map((one) => one.style.background)"))) == 20
    labels = page.locator("#policy .heatmap-label")
    assert sorted(map(int, labels.all_text_contents())) == list(range(20))
    assert labels.first.bounding_box()["height"] >= 10


def test_network_has_a_map_a_list_and_its_td_error(server, table, open_dashboard):
    server.open(table, {"x": float, "y": float})
    for step in range(60):
        server.update(table, [step * 1.5, step % 3], step % 2, step % 2)
    page = open_dashboard(f"{table}?across=x&up=y")
    expect(figure(page, "TD error")).to_have_text(re.compile(r"\d"))
    expect(page.locator("#policy .xtick").first).to_have_text("< 5")
    expect(page.locator("#states-title")).to_have_text("20 of 60 sampled observations")
