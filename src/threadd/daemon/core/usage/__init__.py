"""Tokens and cost: each thread's totals, and the report over many threads."""
