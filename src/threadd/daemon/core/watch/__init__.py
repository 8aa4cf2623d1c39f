"""Live changes: watchers of the change log, and drafts of replies."""
