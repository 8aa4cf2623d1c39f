"""The types of values on the command line: times, durations, pairs, directories and turns."""

import os
import re

from threadd.apps import times
from threadd.apps.cli.invocation import decoded
from threadd.common import jsontext
from threadd.common.errors import InvalidInput

duration = times.duration
moment = times.moment


def text(argument: str) -> str:
    return str(decoded(argument, None))


def name(argument: str) -> str:
    """Refuse an empty name, because the daemon would treat it as absent and generate one."""
    if not argument:
        raise ValueError("it is empty")
    return text(argument)


def count(argument: str | int) -> int:
    if not re.fullmatch(r"[0-9]{1,18}", str(argument)):
        raise ValueError(f"{argument!r} is not a whole number from 0, of at most 18 digits")
    return int(argument)


def pair(argument: str) -> tuple[str, str]:
    key, equals, value = text(argument).partition("=")
    if not equals or not key:
        raise ValueError(f"{argument!r} is not KEY=VALUE")
    return key, value


def annotation(argument: str) -> tuple[str, str]:
    """A name, and its value as JSON. A value that is not JSON is taken for a string."""
    key, value = pair(argument)
    try:
        jsontext.loads(value, key, len(value))
    except InvalidInput:
        return key, jsontext.dumps(value)
    return key, value


def directory(argument: str) -> str:
    """Make a local directory absolute, so that `.` works. Keep others, which may be remote."""
    path = os.path.expanduser(argument)
    return text(os.path.abspath(path) if os.path.isdir(path) else argument)


def turn(argument: str) -> int | str:
    """A turn's seq, or else its id."""
    if not argument:
        raise ValueError("it is empty; give a turn's number or id")
    if not re.fullmatch(r"-?[0-9]{1,18}", argument):
        return text(argument)
    if int(argument) < 0:
        raise ValueError(f"{argument} is negative; turns are numbered from 1")
    return int(argument)
