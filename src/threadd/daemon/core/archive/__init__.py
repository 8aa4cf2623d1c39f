"""Dump and Load: threads and all that they own, as the entries of an archive."""
