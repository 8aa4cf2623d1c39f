"""Recall by meaning. The extra `semantic` is imported only in workers, never by the daemon."""
