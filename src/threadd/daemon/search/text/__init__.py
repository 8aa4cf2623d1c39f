"""The full-text index: what it holds of a turn, and how a query finds that."""
