"""Follows folders for the daemon, which runs this package as a child process.

The commands use only `folders` and `status`, which load neither the importer nor its readers.
"""
