"""`python -m threadd` is the `threadd` command."""

from threadd.apps.cli import main

if __name__ == "__main__":
    main(prog_name="threadd")
