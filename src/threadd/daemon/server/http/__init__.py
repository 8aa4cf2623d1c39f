"""The transport for browsers, edge runtimes and curl. It needs the extra `http`."""
