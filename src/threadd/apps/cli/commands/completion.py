"""`completion`: prints the script that a shell needs to complete this program's commands."""

import click
from click.shell_completion import get_completion_class


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print the script that completes commands and threads in a shell.

    \b
    ~/.bashrc:                    eval "$(threadd completion bash)"
    ~/.zshrc:                     eval "$(threadd completion zsh)"
    ~/.config/fish/config.fish:   threadd completion fish | source
    """
    completer = get_completion_class(shell)
    assert completer
    program = click.get_current_context().find_root().command
    click.echo(completer(program, {}, "threadd", "_THREADD_COMPLETE").source())
