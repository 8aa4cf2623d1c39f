"""Context: a thread as the request for a model, within a budget."""
