"""Adapters for agent frameworks. Each is an extra, and uses only the public client."""
