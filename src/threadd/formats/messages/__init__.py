"""The message formats of the model vendors: one message to a turn, and turns to a request."""

from threadd.formats.messages.parser import FORMATS, check_format, parse, to_turn
from threadd.formats.messages.request import to_request

__all__ = ["FORMATS", "check_format", "parse", "to_request", "to_turn"]
