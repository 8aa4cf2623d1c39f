"""The entry point of the `threadd` command. Installed scripts import it from here."""

from threadd.apps.cli import main

__all__ = ["main"]
