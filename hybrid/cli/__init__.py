"""The `hybrid` command. Each subcommand is one module here, which `app` registers."""

from collections.abc import Sequence

from hybrid.cli.process import main

__all__ = ["main", "run"]


def run(arguments: Sequence[str]) -> int:
    """The exit status of `hybrid ARGUMENTS`, run in this process."""
    from hybrid.cli import app  # too slow to import before `main` has set up its signals

    return app.run(arguments)
