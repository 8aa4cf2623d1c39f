"""Benchmarks of threadd and other stores. docs/reference/performance.md describes the method."""
