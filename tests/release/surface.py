"""Lists all that programs may rely on besides the proto. Run it to rewrite surface.txt."""

import inspect
import re
from enum import Enum
from importlib import import_module
from pathlib import Path

import click

from threadd.apps.cli import main
from threadd.apps.web.app import VIEWS
from threadd.daemon.server.http.app import application

RECORD = Path(__file__).with_name("surface.txt")
ADAPTERS = ["adk", "claude_agent", "langgraph", "openai_agents", "pydantic_ai"]
MODULES = [
    "threadd",
    "threadd.aio",
    "threadd.testing",
    *(f"threadd.integrations.{name}" for name in ADAPTERS),
]
PROTOCOLS = {"__init__", "__enter__", "__aenter__", "__iter__", "__aiter__", "__getitem__"}


def lines():
    for name in MODULES:
        module = import_module(name)
        for member in sorted(module.__all__):
            yield from _python(f"{name}.{member}", getattr(module, member))
    yield from _command("threadd", main)
    yield from (f"route {path}" for path in sorted(VIEWS))
    # These routes are made only with a running store, so they are read from the source.
    routes = re.findall(r'Route\("(.+?)",(?:.*methods=\[(.+?)\])?', inspect.getsource(application))
    for path, methods in sorted(routes):
        yield from (f"http {method} {path}" for method in re.findall(r"\w+", methods or "GET"))


def _python(name, value):
    if inspect.isfunction(value):
        yield name + _arguments(value)
    elif not inspect.isclass(value):
        yield name
    elif issubclass(value, Enum):
        yield from (f"{name}.{member.name}" for member in value)
    else:
        ours = [base for base in value.__mro__ if base.__module__.startswith("threadd")]
        kinds = [base.__name__ for base in ours[1:] if issubclass(base, Exception)]
        yield f"class {name}" + (f"({kinds[0]})" if kinds else "")
        members = {key for base in ours for key in (*vars(base), *inspect.get_annotations(base))}
        for base in ours:
            if "__init__" in vars(base):
                members.update(re.findall(r"self\.(\w+)", inspect.getsource(base.__init__)))
        if "__init__" in members and "connection" in inspect.signature(value).parameters:
            members.remove("__init__")  # only the client makes these
        for member in sorted(members):
            if member in PROTOCOLS or not member.startswith("_"):
                found = getattr(value, member, None)
                yield from _python(f"{name}.{member}", getattr(found, "__func__", found))


def _arguments(function):
    """Without types, whose spelling differs between versions of Python."""
    signature = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    return str(signature.replace(parameters=bare, return_annotation=signature.empty))


def _command(name, command):
    context = click.Context(command)
    arguments = [each for each in command.params if isinstance(each, click.Argument)]
    yield " ".join(["$", name, *(each.make_metavar(context) for each in arguments)])
    options = [each for each in command.params if each not in arguments]
    for flag in sorted(flag for each in options for flag in (*each.opts, *each.secondary_opts)):
        yield f"$ {name} {flag}"
    if isinstance(command, click.Group):
        for member in sorted(command.list_commands(context)):
            yield from _command(f"{name} {member}", command.get_command(context, member))


if __name__ == "__main__":
    RECORD.write_text("".join(f"{line}\n" for line in lines()))
