"""The blocking client. Apart from `runtime`, it is generated from `threadd.client.aio`."""
