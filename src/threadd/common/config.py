"""Reads config.toml, which holds the settings of `serve` and the user's own prices."""

import tomllib
from typing import Any

from threadd.common import text
from threadd.common.errors import InvalidInput
from threadd.common.home import Home

# The one key that is no setting of `serve`. The programs that show costs read it.
PRICES = "prices"


def read(home: Home) -> dict[str, Any]:
    """The file's table, which is empty if there is no file."""
    try:
        return tomllib.loads(text.decode(home.config.read_bytes()))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InvalidInput(f"{home.config} is not valid TOML: {error}") from None
