"""Work on the whole store while it serves: verify, backup, restore and compact."""
