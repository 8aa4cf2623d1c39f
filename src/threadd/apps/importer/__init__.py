"""Brings conversations from files into threads."""

from threadd.apps.importer.importer import Importer
from threadd.apps.importer.report import Notice, Report
from threadd.apps.importer.sources import STDIN, Entry, find, usual_places

__all__ = ["STDIN", "Entry", "Importer", "Notice", "Report", "find", "usual_places"]
