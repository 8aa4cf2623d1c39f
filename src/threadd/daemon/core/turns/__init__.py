"""A thread's turns: how they are appended, read and truncated, and shared in segments."""
