"""Makes a thread ready to be continued in a coding tool, and finds the command that does so."""

from threadd.apps.resumer.resumer import Resumer, Resumption
from threadd.apps.resumer.tools import TARGETS

__all__ = ["TARGETS", "Resumer", "Resumption"]
