"""Checking images by their content, away from the daemon's own memory."""
