"""Search as a role: a daemon passes Search and Recall to the searchers of its fleet."""
