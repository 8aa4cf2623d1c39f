"""Where `serve` finds its settings: in variables, and in config.toml, beside the user's prices."""

import tomllib
from typing import Any

from threadd.common import text
from threadd.common.errors import InvalidInput
from threadd.common.home import Home

# The one key that is no setting of `serve`. The programs that show costs read it.
PRICES = "prices"
# THREADD_TLS_CERT and THREADD_TLS_KEY are a client's own certificate and key.
_RENAMED = {"tls_cert": "tls_server_cert", "tls_key": "tls_server_key"}


def variable(setting: str) -> str:
    return f"THREADD_{_RENAMED.get(setting, setting).upper()}"


def read(home: Home) -> dict[str, Any]:
    """The file's table, which is empty if there is no file."""
    try:
        return tomllib.loads(text.decode(home.config.read_bytes()))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InvalidInput(f"{home.config} is not valid TOML: {error}") from None
