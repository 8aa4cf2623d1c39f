"""Brings conversations from files into threads."""

from threadd.apps.importer.importer import Importer
from threadd.apps.importer.places import usual_places
from threadd.apps.importer.report import Notice, Report
from threadd.apps.importer.sources import STDIN, Entry, Location, find

__all__ = ["STDIN", "Entry", "Importer", "Location", "Notice", "Report", "find", "usual_places"]
