"""Writes threads out, as an archive or in another program's format."""

from threadd.transfer.exporting.exporter import ARCHIVE, FORMATS, Exporter
from threadd.transfer.exporting.files import FileNames, replacing

__all__ = ["ARCHIVE", "FORMATS", "Exporter", "FileNames", "replacing"]
