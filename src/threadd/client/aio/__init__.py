"""The client for asyncio, and the source of `threadd.client.sync`."""
