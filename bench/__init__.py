"""threadd beside its peers. docs/reference/performance.md describes the method."""
