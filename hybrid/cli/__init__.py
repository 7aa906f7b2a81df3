"""The `hybrid` command. Each subcommand is one module here, and one entry in `app.COMMANDS`."""

from hybrid.cli.app import main, run

__all__ = ["main", "run"]
