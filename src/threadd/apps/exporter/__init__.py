"""Writes threads out, as an archive or in another program's format."""

from threadd.apps.exporter.exporter import ARCHIVE, FORMATS, Exporter
from threadd.apps.exporter.files import replacing, unique_stem

__all__ = ["ARCHIVE", "FORMATS", "Exporter", "replacing", "unique_stem"]
