"""Writes threads out, as an archive or in another program's format."""

from threadd.apps.exporter.examples import PURPOSES, Examples
from threadd.apps.exporter.exporter import ARCHIVE, FORMATS, Exporter, Format, whole_user
from threadd.apps.exporter.files import replacing, unique_stem

__all__ = [
    "ARCHIVE",
    "FORMATS",
    "PURPOSES",
    "Examples",
    "Exporter",
    "Format",
    "replacing",
    "unique_stem",
    "whole_user",
]
