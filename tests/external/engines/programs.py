"""Builds the Godot project and the C# program that the tests and the benchmark run."""

import os
import re
import shutil
import subprocess
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[2]
BUILD = HERE / "build"
PROJECT = BUILD / "godot"
GODOT = ["godot", "--headless", "--no-header"]
ASSEMBLY = BUILD / "csharp" / "bin" / "Harness" / "release" / "Harness.dll"
RUNTIMES = {
    "dotnet": ["dotnet", "exec", "--runtimeconfig", HERE / "csharp" / "runtime.json", ASSEMBLY],
    "mono": ["mono", ASSEMBLY],
}


def run(*command, **options):
    """Return all that a command prints. It must succeed."""
    done = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8", **options
    )
    assert done.returncode == 0, done.stdout
    return done.stdout


def godot_script(name):
    return [*GODOT, "--path", PROJECT, "--script", f"tests/{name}.gd"]


def first_listing(page, language):
    text = (ROOT / "docs" / page).read_text("utf-8")
    return re.search(f"```{language}\n(.*?)```", text, re.DOTALL)[1]


def import_project(folder):
    """Do what opening the project in the editor does."""
    output = run(*GODOT, "--path", folder, "--import")
    assert "ERROR" not in output, output


def build_godot():
    """The add-on's own project, with the tests' scripts in it."""
    shutil.rmtree(PROJECT, ignore_errors=True)
    local = shutil.ignore_patterns(".godot", "*.policy.json")
    shutil.copytree(ROOT / "clients" / "godot", PROJECT, ignore=local)
    shutil.copytree(HERE / "godot", PROJECT / "tests")
    import_project(PROJECT)


def build_csharp():
    """One .NET Standard 2.1 program for both runtimes, with the guide's agent in it."""
    BUILD.mkdir(exist_ok=True)
    (BUILD / "Guide.cs").write_text(first_listing("unity.md", "csharp"), "utf-8")
    flags = ["--configuration", "Release", "--artifacts-path", BUILD / "csharp", "--source", BUILD]
    quiet = {"DOTNET_CLI_TELEMETRY_OPTOUT": "1", "DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE": "1"}
    project = HERE / "csharp" / "Harness.csproj"
    run("dotnet", "build", project, *flags, "--disable-build-servers", env=os.environ | quiet)


if __name__ == "__main__":
    build_godot()
    build_csharp()
