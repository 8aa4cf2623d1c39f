"""Programs that reach the daemon through the client: the CLI, viewer, MCP server and so on."""
