"""Where things are kept: the transaction interface, the key schema, and engines."""
