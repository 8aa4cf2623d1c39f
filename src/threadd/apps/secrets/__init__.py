"""Finds likely keys, tokens and card numbers in threads, and masks them in exports."""

from threadd.apps.secrets.detector import Detector, Secret
from threadd.apps.secrets.masker import Masker
from threadd.apps.secrets.scanner import Finding, scan

__all__ = ["Detector", "Finding", "Masker", "Secret", "scan"]
