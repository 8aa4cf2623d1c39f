"""Recall: the passages that best answer a question, which need not have all of its words."""
