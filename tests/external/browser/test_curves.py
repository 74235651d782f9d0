"""The dashboard's learning curves, and the address that holds the view."""

from playwright.sync_api import expect

from support.episodes import record_run
from support.page import SCORES, figure, shows_data


def test_runs_that_overlapped_make_one_curve(server, table, open_dashboard):
    for score in range(6):
        record_run(server, table, [score], run=1 + score % 2)
    shows_data(open_dashboard(table), SCORES, "y", list(range(6)))


def test_zooming_in_shows_each_episode(server, table, open_dashboard):
    scores = [episode % 7 for episode in range(20_000)]
    record_run(server, table, scores)
    page = open_dashboard(table)
    expect(page.locator("#curves-note")).to_contain_text("Dots are means of up to")
    area = page.locator("#curves .nsewdrag").first.bounding_box()
    page.mouse.move(area["x"] + 2, area["y"] + 50)
    page.mouse.down()
    page.mouse.move(area["x"] + area["width"] / 3, area["y"] + 50, steps=3)
    page.mouse.up()
    page.wait_for_url("**zoom=**")
    page.goto(f"{page.url.partition('?')[0]}?zoom=0,1000")
    shows_data(page, SCORES, "y", scores[:1_000])
    expect(page.locator("#curves-note")).to_contain_text("Dots are episodes")
    page.get_by_role("button", name="Zoom out").click()
    expect(page.locator("#curves-note")).to_contain_text("Dots are means")


def test_evaluations_runs_and_checkpoints_are_marked(server, table, open_dashboard, cli):
    record_run(server, table, [1, 2, 3])
    record_run(server, table, [8, None, 10], run=2, evaluate=True)
    record_run(server, table, [4], run=3)
    page = open_dashboard(table)
    shows_data(page, SCORES, "y", [1, 2, 3, 4])
    shows_data(page, SCORES, "y", [9], trace=2)
    shows_data(page, SCORES, "x", [3], trace=2)
    shows_data(page, SCORES, "x", [4, 4, None], trace=-2)
    expect(figure(page, "training score")).to_have_text("2.5")
    expect(figure(page, "last evaluation")).to_have_text("9")
    cli("checkpoint", table, "--name", "tidy")
    marks = f"document.querySelector('{SCORES}').data.at(-1)"
    page.wait_for_function(f"() => {marks}.text.at(-1)?.endsWith('(\"tidy\"), at 4 steps')")
    assert page.evaluate(f"{marks}.x.at(-1)") == 4


def test_tables_are_compared_by_steps_learned(server, table, open_dashboard):
    record_run(server, table, [1, 2])
    record_run(server, f"{table}-b", [5, 6, 7])
    page = open_dashboard(table)
    page.get_by_label("Compare").select_option(f"{table}-b")
    shows_data(page, SCORES, "y", [5, 6, 7], trace=3)
    shows_data(page, SCORES, "x", [3, 3, 3], trace=3)
    expect(page.locator("#curves-note")).to_contain_text("by steps learned")
    page.get_by_role("button", name=f"Remove {table}-b").click()
    expect(page.locator("#curves-note")).to_contain_text("by episode")


def test_address_and_back_keep_the_view_even_of_an_old_run(server, table, open_dashboard):
    server.open(table, {"x": 2, "y": 3})
    server.update(table, [1, 2], 0, 7, game_id=1)
    page = open_dashboard(table)
    page.get_by_label("Show").select_option("run:1")
    page.get_by_label("Across").select_option("y")
    page.get_by_label("Up").select_option("x")
    page.get_by_label("Where").fill("y>=1")
    page.keyboard.press("Enter")
    shows_data(page, "#values", "z", [[None, None], [None, server.values(table, [1, 2])[0]]])
    for run in range(2, 54):
        with server.play(table, run={"id": run}) as stream:
            stream.step(features=[0, 0])
            stream.step(features=[0, 0], terminated=[True])

    def shows_the_view():
        expect(page.get_by_label("Show").locator("option")).to_have_count(52)
        for label, value in {
            "Show": "run:1",
            "Across": "y",
            "Up": "x",
            "Where": "y>=1",
        }.items():
            expect(page.get_by_label(label)).to_have_value(value)
        shows_data(page, SCORES, "y", [7])
        expect(page.locator("#values .xtick")).to_have_text(["1", "2"])

    page.reload()
    shows_the_view()
    page.get_by_role("link", name=table).click()
    expect(page.get_by_label("Where")).to_have_value("")
    page.go_back()
    shows_the_view()
