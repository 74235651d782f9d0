"""The `qport` command. Each subcommand is `command` in a module of qport.cli.commands."""

import io
import keyword
import os
import sys
from importlib import import_module
from typing import Any

import click

from qport.errors import QportError

# Listed here, so that --help need not import them.
_COMMANDS = {
    "Play": {
        "demo": "Watch two games learn, on a server of their own.",
        "corridor": "Train on a corridor of nine cells.",
        "gym": "Train on a Gymnasium environment.",
        "arena": "Hunt a monster in the simulated arena.",
        "malmo": "Train in Minecraft, through Malmo.",
        "stand-in": "Stand in for Minecraft, to try `qport malmo`.",
        "compare": "Compare learners or settings on one game.",
    },
    "Look": {
        "tables": "List the server's tables.",
        "show": "Look inside a table, and see why it is not learning.",
        "plot": "Chart a table's episodes.",
        "dashboard": "Watch the tables live, in a browser.",
        "replay": "Watch a table's hunter fight.",
    },
    "Keep": {
        "export": "Write a table, or only its policy, to a file.",
        "import": "Bring an exported table back.",
        "copy": "Make a table with the same values and other settings.",
        "checkpoint": "Keep a table as it stands, to come back to.",
        "checkpoints": "List a table's checkpoints, with their steps and scores.",
        "rollback": "Put a table back to one of its checkpoints.",
        "relearn": "Teach a changed table from the steps that one kept.",
        "learn": "Train a table from recorded play.",
        "delete": "Delete a table for good.",
    },
}
# The server's sentence suits every client, so each adds its own way out.
_ADVICE = dict.fromkeys(
    ("REASON_TABLE_DIFFERS", "REASON_SETTING_DIFFERS"),
    "For a new table, pass another --table, or --fresh to a game's command.",
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for section in _COMMANDS.values() for name in section]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        module = f"{cmd_name}_" if keyword.iskeyword(cmd_name) else cmd_name.replace("-", "_")
        command: click.Command = import_module(f"qport.cli.commands.{module}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in _COMMANDS.items():
            with formatter.section(title):
                formatter.write_dl(list(section.items()))

    def main(self, *args: Any, **kwargs: Any) -> Any:
        # A console or a pipe may lack a letter, as Windows' code pages do. Standard error escapes
        # it already.
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="replace")
        return super().main(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> Any:
        # gRPC's own log lines would repeat, less clearly, what the error says.
        os.environ.setdefault("GRPC_VERBOSITY", "NONE")
        try:
            return super().invoke(ctx)
        except QportError as error:
            advice = _ADVICE.get(error.reason or "", "")
            raise click.ClickException(f"{error.message} {advice}".strip()) from None
        except UnicodeEncodeError as error:
            raise click.ClickException(
                f"{error.object!a:.99} is not UTF-8. Type it anew."
            ) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="qport")
def main() -> None:
    """Teach games to play themselves. Start `qport-server` first, or try `qport demo`."""
