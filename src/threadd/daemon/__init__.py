"""The daemon: `server` takes calls, `core` has the rules, and `storage` keeps the data."""
