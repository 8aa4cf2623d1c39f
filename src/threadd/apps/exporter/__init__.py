"""Writes threads out, as an archive or in another program's format."""

from threadd.apps.exporter.exporter import ARCHIVE, FORMATS, Exporter
from threadd.apps.exporter.files import FileNames, replacing

__all__ = ["ARCHIVE", "FORMATS", "Exporter", "FileNames", "replacing"]
