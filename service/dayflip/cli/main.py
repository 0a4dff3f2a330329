"""The root command. Each subcommand is the `command` of the module of its name."""

import atexit
import gc
import sys
from importlib import import_module
from io import TextIOWrapper
from typing import Any

import click

from dayflip.errors import DayflipError, InvalidError

# Listed here so that `--help` and each command load only the libraries that they use.
COMMANDS = {
    "demo": "Start a server and play simulated experiments through it.",
    "serve": "Run the service.",
    "migrate": "Bring the database schema up to date.",
    "backup": "Copy the database to a private file.",
    "restore": "Load a backup into an empty database.",
    "keys": "Create, list and revoke API keys.",
    "plan": "Work out from a history file how many days a test needs.",
    "analyze": "Analyse a finished test whose arms were assigned elsewhere.",
    "import": "Load history or observed days from a file.",
    "sync": "Bring an experiment up to date from a warehouse.",
    "export": "Write an experiment's ledger, periods or steps to a file.",
    "ope": "Evaluate a policy from logs.",
    "simulate": "Play a simulated market against a server.",
    "study": "Compare designs and estimators by Monte Carlo.",
}
MODULES = {"import": "import_"}


class Commands(click.Group):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        # Python's last collection, of the libraries' objects, takes up to a third of a command.
        atexit.register(gc.freeze)
        return super().__call__(*args, **kwargs)

    def main(self, *args: Any, **kwargs: Any) -> Any:
        # A name such as Łódź must not crash a command whose output is cp1252 or ASCII.
        if isinstance(sys.stdout, TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        return super().main(*args, **kwargs)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = import_module(f"dayflip.cli.{MODULES.get(cmd_name, cmd_name)}")
        command: click.Command = module.command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except DayflipError as error:
            raise click.ClickException(error.detail) from error
        except ValueError as error:
            from pydantic import ValidationError

            if not isinstance(error, ValidationError):
                raise
            raise click.ClickException(InvalidError.of(error.errors()).detail) from None


@click.group("dayflip", cls=Commands)
@click.version_option(package_name="dayflip")
def main() -> None:
    """Switchback experiments for markets that cannot split their users."""
