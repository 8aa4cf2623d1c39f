"""threadd keeps the conversations of AI agents."""
