"""Brings conversations from files into threads."""

from threadd.transfer.importing.importer import Importer
from threadd.transfer.importing.report import Notice, Report
from threadd.transfer.importing.sources import STDIN, Entry, find, usual_places

__all__ = ["STDIN", "Entry", "Importer", "Notice", "Report", "find", "usual_places"]
