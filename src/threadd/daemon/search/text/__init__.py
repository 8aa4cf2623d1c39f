"""The full-text index: how text becomes terms, and how a query finds and marks them."""
