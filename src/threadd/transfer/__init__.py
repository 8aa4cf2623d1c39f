"""Moves conversations between files and a daemon, through the client."""
