"""The Python client. `aio` is written by hand, and `sync` is generated from it."""
