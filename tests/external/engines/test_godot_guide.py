"""What docs/godot.md says to do, done: the first agent in an empty project, and the example."""

import re
import shutil

import pytest

from external.engines.programs import GODOT, PROJECT, ROOT, first_listing, import_project, run

SCENE = """\
[gd_scene format=3]
[ext_resource type="Script" path="res://walker.gd" id="1"]
[ext_resource type="Script" path="res://report.gd" id="2"]
[node name="Sprite2D" type="Sprite2D"]
script = ExtResource("2")
[node name="Node" type="Node" parent="."]
script = ExtResource("1")
"""
REPORT = """\
extends Sprite2D
func _ready():
	seed(1)
func _exit_tree():
	print("x is ", position.x)
"""
PRESET = """\
[preset.0]
name="Linux"
platform="Linux"
runnable=true
export_filter="all_resources"
include_filter=""
exclude_filter=""
[preset.0.options]
binary_format/embed_pck=false
"""


def train(project, server, steps):
    flags = [f"--qport-server=ws://{server.web_address}", f"--qport-steps={steps}"]
    assert "ERROR" not in run(*GODOT, "--path", project, "--", *flags, "--qport-seed=1")


def test_the_first_agent_learns_and_plays_on_in_an_exported_game(start_server, cli, tmp_path):
    project, server = tmp_path / "game", start_server()
    listing = first_listing("godot.md", "gdscript")
    assert len(listing.splitlines()) <= 15
    shutil.copytree(ROOT / "clients/godot/addons/qport", project / "addons/qport")
    for name, text in {
        "project.godot": 'config_version=5\n[application]\nrun/main_scene="res://main.tscn"\n',
        "main.tscn": SCENE,
        "walker.gd": listing,
        "report.gd": REPORT,
        "export_presets.cfg": PRESET,
    }.items():
        (project / name).write_text(text)
    import_project(project)
    train(project, server, 3000)
    cli("export", "walker", "--policy", "--output", project / "walker.policy.json")
    server.stop()

    (project / "main.tscn").write_text(SCENE + 'policy = "res://walker.policy.json"\n')
    shipped = tmp_path / "shipped"
    shipped.mkdir()
    run(*GODOT, "--path", project, "--export-pack", "Linux", shipped / "game.pck")
    shutil.rmtree(project)
    flags = ["--headless", "--fixed-fps", "60", "--quit-after", "280"]
    output = run("godot-run-pack", shipped / "game.pck", *flags)
    assert float(re.search("x is (.*)", output)[1]) == pytest.approx(576, abs=60)


@pytest.mark.usefixtures("godot_project")
def test_the_example_trains_headless_and_then_races_with_the_server_stopped(
    start_server, cli, tmp_path
):
    project, server = shutil.copytree(PROJECT, tmp_path / "game"), start_server()
    train(project, server, 40_000)
    cli("export", "racer", "--policy", "--output", project / "example/racer.policy.json")
    server.stop()

    output = run(*GODOT, "--path", project, "--fixed-fps", "60", "--quit-after", "3600")
    laps, crashes = map(int, re.search(r"laps (\d+) +crashes (\d+)", output).groups())
    assert laps >= 36
    assert crashes <= laps / 4
